---
- name: Check the removal
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_sequence: remove, stages_mode: plan}
  tags: always
