---
- name: The DHCP server's files are right for the nodes
  gpufleet.openshift.dhcp_hosts:
    hosts: "{{ __dhcp_reservations_wished }}"
    format: "{{ __dhcp_reservations_provider }}"
    path: "{{ dhcp_reservations_config or __dhcp_reservations_usual.config }}"
    service: "{{ dhcp_reservations_service or (omit if dhcp_reservations_restart_command else __dhcp_reservations_usual.service) }}"
    restart_command: "{{ dhcp_reservations_restart_command or omit }}"
    ask_dns: "{{ dhcp_reservations_ask_dns in ['', none] or dhcp_reservations_ask_dns | bool }}"
    replace: "{{ __dhcp_reservations_shared.replace }}"
    edit_generated: "{{ dhcp_reservations_edit_generated or omit }}"
    on_conflict: skip
  register: dhcp_reservations_result
  changed_when: dhcp_reservations_result is changed and not __dhcp_reservations_only_look
  failed_when: false
