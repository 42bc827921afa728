---
- name: Check the VMs
  ansible.builtin.include_role: {name: gpufleet.openshift.stages, tasks_from: for_role}
  vars: {stages_entries: [passthrough_vm], stages_mode: plan}
