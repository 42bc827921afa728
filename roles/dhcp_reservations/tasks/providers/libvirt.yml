---
- name: Reserve the addresses in the libvirt network
  gpufleet.openshift.libvirt_dhcp_hosts:
    hosts: "{{ gpufleet_stage.reservations }}"
    uri: "{{ dhcp_reservations_libvirt_uri or omit }}"
    network: "{{ dhcp_reservations_libvirt_network or omit }}"
    replace: "{{ gpufleet_stage.settings.replace }}"
    on_conflict: skip
  run_once: false
  delegate_to: "{{ gpufleet_stage.server }}"
  become: "{{ gpufleet_stage.settings.become | default(false) }}"
