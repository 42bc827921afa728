---
- name: Eject the ISO from the machines that have joined
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [bare_metal/eject]}
