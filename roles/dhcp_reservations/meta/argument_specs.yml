---
argument_specs:
  main:
    short_description: Reserve each node's address and name for its MAC
    description:
      - Nodes with the same settings share one edit and one restart. An empty value stands for the default.
    options:
      dhcp_reservations_provider:
        description:
          - V(isc), V(kea), V(dnsmasq), V(libvirt) or V(external).
          - "Scope: node."
        type: str
        default: isc
      dhcp_reservations_host:
        description:
          - The inventory host that runs the server. With V(libvirt), by default the node's hypervisor.
          - "Scope: node."
        type: str
      dhcp_reservations_become:
        description:
          - Whether the server is changed with privilege escalation.
          - "Scope: node."
        type: raw
        default: true
      dhcp_reservations_state:
        description:
          - V(present) or V(absent).
          - "Scope: node."
        type: str
        default: present
      dhcp_reservations_replace:
        description:
          - Whether an entry with the node's name but other values is changed.
          - "Scope: node."
        type: raw
        default: false
      dhcp_reservations_edit_generated:
        description:
          - Whether a file that says that it is generated is edited anyway.
          - "Scope: node."
        type: raw
        default: false
      dhcp_reservations_ask_dns:
        description:
          - Whether the DNS servers that DHCP hands out are checked for another name at the address.
          - "Scope: node."
        type: raw
        default: true
      dhcp_reservations_config:
        description:
          - The main file; by default C(/etc/dhcp/dhcpd.conf), C(/etc/kea/kea-dhcp4.conf) or C(/etc/dnsmasq.conf).
          - "Scope: node."
        type: str
      dhcp_reservations_service:
        description:
          - The systemd unit; by default C(dhcpd), C(kea-dhcp4) or C(dnsmasq).
          - "Scope: node."
        type: str
      dhcp_reservations_restart_command:
        description:
          - The program and arguments that restart the server, as a list, in place of C(systemctl restart).
          - "Scope: node."
        type: raw
      dhcp_reservations_libvirt_uri:
        description:
          - The libvirt connection.
          - "Scope: node."
        type: str
        default: qemu:///system
      dhcp_reservations_libvirt_network:
        description:
          - The libvirt network.
          - "Scope: node."
        type: str
        default: default
