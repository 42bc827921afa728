---
- name: The VMs can be made
  ansible.builtin.import_tasks: converge.yml
  vars:
    __passthrough_vm_look_only: true
    __passthrough_vm_goal: Each hypervisor has room for its VMs, and free cards
