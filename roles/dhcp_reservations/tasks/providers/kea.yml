---
- name: Reserve the addresses in Kea
  ansible.builtin.import_tasks: config_files.yml
  vars:
    __dhcp_reservations_usual: {config: /etc/kea/kea-dhcp4.conf, service: kea-dhcp4}
