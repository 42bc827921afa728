---
- name: Check Node Feature Discovery
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_entries: [nfd], stages_mode: plan}
