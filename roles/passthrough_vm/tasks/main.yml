---
- name: Create the VMs
  ansible.builtin.import_role: {name: gpufleet.openshift.stages}
  vars: {stages_entries: [passthrough_vm]}
