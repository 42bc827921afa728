---
- name: Read the settings
  ansible.builtin.import_tasks: settings.yml

- name: The VMs run
  ansible.builtin.import_tasks: converge.yml
  vars:
    __passthrough_vm_goal: Each hypervisor runs its VMs, with their cards

- name: Apply drift
  ansible.builtin.import_tasks: drifts.yml
