---
# This drains nothing. node_remove does that first.
- name: The VMs are gone
  ansible.builtin.import_tasks: converge.yml
  vars:
    __passthrough_vm_state: absent
    __passthrough_vm_goal: "Each hypervisor {{ 'can remove' if __passthrough_vm_look_only else 'has removed' }} its VMs"
