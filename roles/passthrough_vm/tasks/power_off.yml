---
- name: Read the settings
  ansible.builtin.import_tasks: settings.yml

# This drains nothing. node_remove does that first.
- name: The VMs are off
  ansible.builtin.import_tasks: converge.yml
  vars:
    __passthrough_vm_state: halted
    __passthrough_vm_goal: Each hypervisor has shut its VMs down
