---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: dns_records, batch_by: []}
  register: __dns_records_settings
  run_once: true

# While all nodes are in one batch, the following tasks need no process for each host.
- name: Group the nodes by DNS server
  ansible.builtin.set_fact:
    __dns_records_batches: "{{ __dns_records_settings.batches }}"
    __dns_records_alike: "{{ __dns_records_settings.batches[inventory_hostname] | length == ansible_play_batch | length }}"
  run_once: true

- name: The DNS provider and its server are named
  ansible.builtin.fail:
    msg: >-
      Set dns_records_provider (now {{ __dns_records_provider }}) to one of {{ __dns_records_providers | join(', ') }}.
      With bind or dnsmasq, set dns_records_host to the DNS server's name in the inventory;
      with nsupdate, dns_records_server; with freeipa, dns_records_ipa_host.
  when: __dns_records_provider not in __dns_records_providers or __dns_records_providers[__dns_records_provider] | length == 0
  run_once: "{{ __dns_records_alike | default(false) }}"

- name: Each DNS server is dealt with once
  ansible.builtin.include_tasks:
    file: "{{ __dns_records_provider if __dns_records_edits_files | bool else 'live' }}.yml"
    apply:
      delegate_to: "{{ __dns_records_host }}"
      become: "{{ __dns_records_edits_files | bool and (dns_records_become in ['', none] or dns_records_become | bool) }}"
      check_mode: "{{ ansible_check_mode or __dns_records_only_look }}"
      ignore_unreachable: true
      any_errors_fatal: false # which would take even an ignored one for fatal
  when: inventory_hostname == __dns_records_batch[0]
  run_once: "{{ __dns_records_alike | default(false) }}"

# Even in preflight, a server that cannot be reached stops every node that needs it, and only those.
- name: The node's DNS server answers
  vars:
    __dns_records_outcome: "{{ hostvars[__dns_records_batch[0]].dns_records_result | default({}) }}"
  ansible.builtin.fail:
    msg: "The DNS server {{ __dns_records_host }} is unreachable: {{ __dns_records_outcome.msg }}"
  any_errors_fatal: false
  when: __dns_records_outcome is unreachable
  run_once: "{{ __dns_records_alike | default(false) }}"

- name: DNS takes the node's records
  vars:
    __dns_records_outcome: "{{ hostvars[__dns_records_batch[0]].dns_records_result }}"
    __dns_records_fqdn: "{{ lookup('gpufleet.openshift.node_specs', inventory_hostname).fqdn }}"
    __dns_records_problems: >-
      {{ __dns_records_outcome.refused | selectattr('name', 'eq', __dns_records_fqdn) | map(attribute='reason') | list
         if 'refused' in __dns_records_outcome else [__dns_records_outcome.msg] }}
  ansible.builtin.fail:
    msg: "DNS for {{ __dns_records_fqdn }}, on {{ __dns_records_host }}: {{ __dns_records_problems | join(' ') }}"
  when: __dns_records_problems | length > 0
  run_once: "{{ __dns_records_alike | default(false) and not hostvars[__dns_records_batch[0]].dns_records_result.refused | default([]) }}"
