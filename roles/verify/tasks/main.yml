---
- name: Verify the nodes
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_sequence: verify, stages_entries: [gpu_count, recipes, gpu_health, smoke_test, gpu_tenancy, entitlement]}
