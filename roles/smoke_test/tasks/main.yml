---
- name: Test the GPUs
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [smoke_test]}
