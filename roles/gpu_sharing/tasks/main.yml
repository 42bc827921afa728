---
- name: Share the GPUs
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [gpu_sharing]}
