---
- name: Check the drivers and the cards against the recipes
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [recipes/verify]}
