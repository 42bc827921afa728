---
- name: Check the sharing
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_entries: [gpu_sharing], stages_mode: plan}
