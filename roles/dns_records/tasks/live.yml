---
- name: What DNS lacks for the nodes is known
  gpufleet.openshift.dns_records_info: &question
    records: "{{ __dns_records_wished }}"
    server: "{{ dns_records_server or (__dns_records_provider == 'freeipa' and dns_records_ipa_host) or omit }}"
    port: "{{ dns_records_port or omit }}"
    source_address: "{{ dns_records_source_address or omit }}"
    for_update: "{{ __dns_records_provider != 'external' }}"
    replace: "{{ __dns_records_shared.replace }}"
    on_conflict: skip
  register: __dns_records_seen
  failed_when: false

- name: The DNS server has taken the updates
  community.general.nsupdate:
    server: "{{ dns_records_server }}"
    port: "{{ dns_records_port or omit }}"
    key_name: "{{ dns_records_key_name or omit }}"
    key_secret: "{{ dns_records_key_secret or omit }}"
    key_algorithm: "{{ dns_records_key_algorithm | default('hmac-sha256', true) | trim | lower }}"
    zone: "{{ item.zone }}"
    record: "{{ item.record }}"
    type: "{{ item.type }}"
    value: "{{ item.data }}"
    ttl: "{{ dns_records_ttl or omit }}"
    state: "{{ item.state }}"
  loop: "{{ __dns_records_seen.updates | default([]) if __dns_records_provider == 'nsupdate' else [] }}"
  loop_control:
    label: "{{ item.record }} {{ item.type }} in {{ item.zone }}"
  register: __dns_records_nsupdate
  changed_when: __dns_records_nsupdate is changed and not __dns_records_only_look
  failed_when: false

- name: FreeIPA has taken the updates
  community.general.ipa_dnsrecord:
    ipa_host: "{{ dns_records_ipa_host }}"
    ipa_user: "{{ dns_records_ipa_user or omit }}"
    ipa_pass: "{{ dns_records_ipa_password or omit }}"
    validate_certs: "{{ dns_records_ipa_validate_certs in ['', none] or dns_records_ipa_validate_certs | bool }}"
    zone_name: "{{ item.zone }}"
    record_name: "{{ item.record }}"
    record_type: "{{ item.type }}"
    record_values: "{{ item.data }}"
    record_ttl: "{{ (item.state == 'present' and dns_records_ttl) or omit }}"
    state: "{{ item.state }}"
  loop: "{{ __dns_records_seen.updates | default([]) if __dns_records_provider == 'freeipa' else [] }}"
  loop_control:
    label: "{{ item.record }} {{ item.type }} in {{ item.zone }}"
  register: __dns_records_ipa
  changed_when: __dns_records_ipa is changed and not __dns_records_only_look
  failed_when: false

- name: The records to ask of the DNS server's owner are shown
  ansible.builtin.debug:
    msg: "{{ __dns_records_seen.requests }}"
  when: __dns_records_provider == 'external' and __dns_records_is_lacking | bool and not __dns_records_only_look

- name: DNS answers for the nodes as it should
  gpufleet.openshift.dns_records_info:
    <<: *question
    wait: true
    wait_timeout: "{{ 0 if __dns_records_rejected else dns_records_timeout | default(omit, true) }}"
  register: __dns_records_proof
  failed_when: false
  when: __dns_records_is_lacking | bool and not (ansible_check_mode or __dns_records_only_look)

- name: The outcome for each node is known
  vars:
    __dns_records_last: "{{ __dns_records_seen if __dns_records_proof is skipped else __dns_records_proof }}"
  ansible.builtin.set_fact:
    dns_records_result: >-
      {{ __dns_records_last | combine({'refused': __dns_records_rejected + __dns_records_last.refused})
         if 'refused' in __dns_records_last else {'msg': __dns_records_last.msg} }}
