---
- name: The libvirt network is right for the nodes
  gpufleet.openshift.libvirt_dhcp_hosts:
    hosts: "{{ __dhcp_reservations_wished }}"
    uri: "{{ dhcp_reservations_libvirt_uri or omit }}"
    network: "{{ dhcp_reservations_libvirt_network or omit }}"
    replace: "{{ __dhcp_reservations_shared.replace }}"
    on_conflict: skip
  register: dhcp_reservations_result
  changed_when: dhcp_reservations_result is changed and not __dhcp_reservations_only_look
  failed_when: false
