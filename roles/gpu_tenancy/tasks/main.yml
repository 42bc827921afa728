---
- name: Protect GPUs from pods that request none
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [gpu_tenancy]}
