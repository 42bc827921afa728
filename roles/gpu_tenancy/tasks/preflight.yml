---
- name: Check the guard
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [gpu_tenancy], stages_mode: plan}
