---
dhcp_reservations_provider: isc
dhcp_reservations_host: ""
dhcp_reservations_become: true
dhcp_reservations_state: present
dhcp_reservations_replace: false
dhcp_reservations_edit_generated: false
dhcp_reservations_ask_dns: true

# Empty: the provider's usual file and unit on RHEL.
dhcp_reservations_config: ""
dhcp_reservations_service: ""
dhcp_reservations_restart_command: []

dhcp_reservations_libvirt_uri: qemu:///system
dhcp_reservations_libvirt_network: default
