---
- name: Check every stage
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_mode: look}
  tags: always
