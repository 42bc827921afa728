---
- name: Remove the nodes
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_sequence: remove}
  tags: always
