---
- name: Check the AMD GPU Operator
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [amd_operator], stages_mode: plan}
