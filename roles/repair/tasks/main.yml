---
- name: Repair the nodes
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role, apply: {tags: always}}
  vars: {stages_sequence: repair}
  tags: always
