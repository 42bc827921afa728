---
- name: Reserve the addresses in ISC dhcpd
  ansible.builtin.import_tasks: config_files.yml
  vars:
    __dhcp_reservations_usual: {config: /etc/dhcp/dhcpd.conf, service: dhcpd}
