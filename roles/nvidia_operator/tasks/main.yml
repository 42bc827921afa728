---
- name: Install the NVIDIA GPU Operator
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_entries: [nvidia_operator]}
