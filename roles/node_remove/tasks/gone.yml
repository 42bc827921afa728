---
# Tags can leave out the steps that remove the machine, so the records depend on what is seen and not on those.
- name: Look for the VMs
  ansible.builtin.import_role:
    name: gpufleet.openshift.passthrough_vm
    tasks_from: remove
  vars:
    __passthrough_vm_look_only: true
    __passthrough_vm_delete_disk: false
  diff: false

- name: Look for the physical machines
  ansible.builtin.import_role:
    name: gpufleet.openshift.bare_metal
    tasks_from: preflight_power_off

- name: Refuse to delete the records of a node that still exists
  ansible.builtin.fail:
    msg: >-
      {{ inventory_hostname }} still has {{ __node_remove_remains | join(' and ') }}, and this run's tags leave out the
      steps that remove a node. Its DNS records and its DHCP reservation stay. Run the removal without --tags.
  when: __node_remove_remains | length > 0

- name: Note that the machine had gone before
  ansible.builtin.set_fact:
    __node_remove_machine_is_gone: true
