---
- name: The files of dnsmasq are right for the nodes
  gpufleet.openshift.dnsmasq_records:
    records: "{{ __dns_records_wished }}"
    path: "{{ dns_records_config or omit }}"
    service: "{{ dns_records_service or (omit if dns_records_restart_command else 'dnsmasq') }}"
    restart_command: "{{ dns_records_restart_command or omit }}"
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
