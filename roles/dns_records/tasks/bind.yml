---
- name: BIND's zones are right for the nodes
  gpufleet.openshift.zone_records:
    records: "{{ __dns_records_wished }}"
    config: "{{ dns_records_config or (omit if dns_records_zones else '/etc/named.conf') }}"
    zones: "{{ dns_records_zones or omit }}"
    view: "{{ dns_records_view or omit }}"
    rndc_command: "{{ dns_records_rndc_command or ['rndc'] }}"
    server: "{{ dns_records_server or omit }}"
    port: "{{ dns_records_port or omit }}"
    source_address: "{{ dns_records_source_address or omit }}"
    wait_timeout: "{{ dns_records_timeout | default(omit, true) }}"
    replace: "{{ __dns_records_shared.replace }}"
    edit_generated: "{{ dns_records_edit_generated or omit }}"
    on_conflict: skip
  register: dns_records_result
  changed_when: dns_records_result is changed and not __dns_records_only_look
  failed_when: false
