---
- name: Monitor the GPUs
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_entries: [gpu_monitoring]}
