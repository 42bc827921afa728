---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: dhcp_reservations, batch_by: [__dhcp_reservations_host]}
  register: __dhcp_reservations_settings
  run_once: true

# While all nodes are in one batch, the following tasks need no process for each host.
- name: Group the nodes by DHCP server
  ansible.builtin.set_fact:
    __dhcp_reservations_batches: "{{ __dhcp_reservations_settings.batches }}"
    __dhcp_reservations_alike: "{{ __dhcp_reservations_settings.batches[inventory_hostname] | length == ansible_play_batch | length }}"
  run_once: true

- name: The DHCP provider and its server are named
  ansible.builtin.fail:
    msg: >-
      Set dhcp_reservations_provider (now {{ __dhcp_reservations_provider }}) to one of
      {{ __dhcp_reservations_providers | join(', ') }}. With isc, kea or dnsmasq, set dhcp_reservations_host
      to the DHCP server's name in the inventory.
  when: __dhcp_reservations_provider not in __dhcp_reservations_providers or __dhcp_reservations_host | length == 0
  run_once: "{{ __dhcp_reservations_alike | default(false) }}"

- name: Each DHCP server is dealt with once
  ansible.builtin.include_tasks:
    file: "{{ __dhcp_reservations_usual.tasks }}"
    apply:
      delegate_to: "{{ __dhcp_reservations_host }}"
      become: "{{ dhcp_reservations_become in ['', none] or dhcp_reservations_become | bool }}"
      check_mode: "{{ ansible_check_mode or __dhcp_reservations_only_look }}"
      ignore_unreachable: true
      any_errors_fatal: false # which would take even an ignored one for fatal
  when: inventory_hostname == __dhcp_reservations_batch[0]
  run_once: "{{ __dhcp_reservations_alike | default(false) }}"

# Even in preflight, a server that cannot be reached stops every node that needs it, and only those.
- name: The node's DHCP server answers
  vars:
    __dhcp_reservations_outcome: "{{ hostvars[__dhcp_reservations_batch[0]].dhcp_reservations_result | default({}) }}"
  ansible.builtin.fail:
    msg: "The DHCP server {{ __dhcp_reservations_host }} is unreachable: {{ __dhcp_reservations_outcome.msg }}"
  any_errors_fatal: false
  when: __dhcp_reservations_outcome is unreachable
  run_once: "{{ __dhcp_reservations_alike | default(false) }}"

- name: DHCP takes the node's reservation
  vars:
    __dhcp_reservations_outcome: "{{ hostvars[__dhcp_reservations_batch[0]].dhcp_reservations_result }}"
    __dhcp_reservations_problems: >-
      {{ __dhcp_reservations_outcome.refused | selectattr('name', 'eq', __dhcp_reservations_node.fqdn) | map(attribute='reason') | list
         if 'refused' in __dhcp_reservations_outcome else [__dhcp_reservations_outcome.msg] }}
  ansible.builtin.fail:
    msg: "DHCP for {{ __dhcp_reservations_node.fqdn }}, on {{ __dhcp_reservations_host }}: {{ __dhcp_reservations_problems | join(' ') }}"
  when: __dhcp_reservations_provider != 'external' and __dhcp_reservations_problems | length > 0
  run_once: "{{ __dhcp_reservations_alike | default(false) and not hostvars[__dhcp_reservations_batch[0]].dhcp_reservations_result.refused | default([]) }}"
