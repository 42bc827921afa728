---
- name: Each node's DHCP settings are known
  ansible.builtin.set_fact:
    __dhcp_reservations_settings:
      provider: "{{ __dhcp_reservations_provider }}"
      host: "{{ __dhcp_reservations_host }}"
      state: "{{ dhcp_reservations_state | default('present', true) }}"
      replace: "{{ dhcp_reservations_replace | default(false, true) | bool }}"
      config: "{{ dhcp_reservations_config }}"
      libvirt: ["{{ dhcp_reservations_libvirt_uri }}", "{{ dhcp_reservations_libvirt_network }}"]
      others: >-
        {{ [dhcp_reservations_edit_generated, dhcp_reservations_ask_dns, dhcp_reservations_become,
            dhcp_reservations_service, dhcp_reservations_restart_command] }}

- name: The nodes are grouped by DHCP server
  ansible.builtin.set_fact:
    __dhcp_reservations_batches: >-
      {{ ansible_play_batch | gpufleet.openshift.batches(ansible_play_batch | map('extract', hostvars, '__dhcp_reservations_settings')) }}
  run_once: true

# The following tasks then need no process for each host.
- name: It is known whether all nodes have one DHCP server
  ansible.builtin.set_fact:
    __dhcp_reservations_alike: "{{ __dhcp_reservations_batch | length == ansible_play_batch | length }}"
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
