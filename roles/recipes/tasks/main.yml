---
- name: Apply the recipes
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [recipes]}
