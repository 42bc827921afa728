---
- name: Install the NVIDIA GPU Operator
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [nvidia_operator]}
