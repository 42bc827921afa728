---
- name: Check the sharing
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [gpu_sharing], stages_mode: plan}
