---
- name: Read the settings
  ansible.builtin.import_tasks: settings.yml

# This drains nothing. node_remove does that first.
- name: The VMs are gone
  ansible.builtin.import_tasks: converge.yml
  vars:
    __passthrough_vm_state: absent
    __passthrough_vm_goal: "Each hypervisor {{ 'can remove' if __passthrough_vm_look_only else 'has removed' }} its VMs"

- name: Note what there was to remove
  ansible.builtin.set_fact:
    __passthrough_vm_found:
      node: "{{ __passthrough_vm_node.vm.node.registered }}"
      vm: "{{ __passthrough_vm_node.provider in __passthrough_vm_providers and __passthrough_vm_outcome.actions | length > 0 }}"
