---
- name: Set up the hypervisor
  ansible.builtin.import_tasks: prepare.yml

- name: Put the setup into effect
  ansible.builtin.import_tasks: reboot.yml
