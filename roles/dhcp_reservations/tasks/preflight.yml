---
- name: The DHCP reservations could be brought about
  ansible.builtin.import_tasks: main.yml
  vars:
    __dhcp_reservations_only_look: true
