---
- name: The hypervisor is set up
  ansible.builtin.import_tasks: prepare.yml

- name: The setup is in effect, where a reboot is consented to
  ansible.builtin.import_tasks: reboot.yml
