---
- name: "{{ 'Wait for the records' if __dns_records_waits else 'Ask DNS what it lacks' }}"
  gpufleet.openshift.dns_records_info:
    records: "{{ gpufleet_stage.records }}"
    server: "{{ dns_records_server or (gpufleet_step.provider == 'freeipa' and dns_records_ipa_host) or omit }}"
    port: "{{ dns_records_port or omit }}"
    source_address: "{{ dns_records_source_address or omit }}"
    for_update: "{{ gpufleet_step.provider != 'external' }}"
    replace: "{{ gpufleet_stage.settings.replace }}"
    wait: "{{ __dns_records_waits }}"
    wait_timeout: "{{ dns_records_timeout | default(omit, true) }}"
    on_conflict: skip
  register: __dns_records_seen
  when: not __dns_records_waits or (__dns_records_seen.requests | length > 0 and not gpufleet_stage.predicts)
