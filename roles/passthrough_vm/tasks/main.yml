---
- name: The VMs run
  ansible.builtin.import_tasks: converge.yml
  vars:
    __passthrough_vm_look_only: false
    __passthrough_vm_goal: Each hypervisor runs its VMs, with their cards
