---
- name: The reservations to ask of the DHCP server's owner are shown
  ansible.builtin.debug:
    msg: "{{ __dhcp_reservations_wished | gpufleet.openshift.table(['mac', 'ip', 'host_name', 'state']) }}"
  when: not __dhcp_reservations_only_look
