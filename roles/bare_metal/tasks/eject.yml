---
- name: Eject the ISO from the machines that have joined
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_entries: [bare_metal/eject]}
