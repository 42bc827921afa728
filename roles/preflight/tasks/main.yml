---
- name: Check every stage
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role, apply: {tags: always}}
  vars: {stages_mode: look}
  tags: always
