---
- name: Check the drivers and the cards against the recipes
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_entries: [recipes/verify]}
