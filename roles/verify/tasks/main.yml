---
- name: Verify the nodes
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_sequence: verify, stages_entries: [gpu_count, recipes, smoke_test, gpu_tenancy, entitlement]}
