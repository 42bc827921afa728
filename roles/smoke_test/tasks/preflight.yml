---
- name: Check the test
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [smoke_test], stages_mode: plan}
