---
- name: Reserve the addresses in dnsmasq
  ansible.builtin.import_tasks: config_files.yml
  vars:
    __dhcp_reservations_usual: {config: /etc/dnsmasq.conf, service: dnsmasq}
