---
- name: Check the physical machines
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [bare_metal], stages_mode: plan}
