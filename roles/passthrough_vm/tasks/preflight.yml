---
- name: Read the settings
  ansible.builtin.import_tasks: settings.yml

- name: The VMs can be made
  ansible.builtin.import_tasks: converge.yml
  vars:
    __passthrough_vm_look_only: true
    __passthrough_vm_goal: Each hypervisor has room for its VMs, and free cards

- name: Check that drift can be applied
  ansible.builtin.import_tasks: drifts.yml
  vars:
    __passthrough_vm_look_only: true
