---
- name: Check the test
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_entries: [smoke_test], stages_mode: plan}
