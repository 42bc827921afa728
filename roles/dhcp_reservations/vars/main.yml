---
__dhcp_reservations_only_look: false
__dhcp_reservations_provider: "{{ dhcp_reservations_provider | default('isc', true) | trim | lower }}"
__dhcp_reservations_providers:
  isc: {tasks: files.yml, config: /etc/dhcp/dhcpd.conf, service: dhcpd}
  kea: {tasks: files.yml, config: /etc/kea/kea-dhcp4.conf, service: kea-dhcp4}
  dnsmasq: {tasks: files.yml, config: /etc/dnsmasq.conf, service: dnsmasq}
  libvirt: {tasks: libvirt.yml}
  external: {tasks: external.yml, host: localhost}
__dhcp_reservations_usual: "{{ __dhcp_reservations_providers[__dhcp_reservations_provider] }}"
__dhcp_reservations_node: "{{ lookup('gpufleet.openshift.node_specs', inventory_hostname) }}"
__dhcp_reservations_host: >-
  {{ dhcp_reservations_host | default('', true) | trim or __dhcp_reservations_usual.host | default('')
     or (__dhcp_reservations_provider == 'libvirt' and __dhcp_reservations_node.hypervisor) or '' }}
__dhcp_reservations_batch: "{{ __dhcp_reservations_batches[inventory_hostname] }}"
__dhcp_reservations_nodes: "{{ __dhcp_reservations_settings.nodes | selectattr('host', 'in', __dhcp_reservations_batch) | list }}"
__dhcp_reservations_shared: "{{ __dhcp_reservations_nodes[0].settings }}"
__dhcp_reservations_wished: "{{ __dhcp_reservations_nodes | gpufleet.openshift.node_reservations(__dhcp_reservations_shared.state) }}"
