---
- name: Make the GPU MachineSets
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_sequence: machine_sets, stages_entries: [gpu_machine_sets]}
