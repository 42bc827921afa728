---
- name: Edit BIND's zones
  gpufleet.openshift.zone_records:
    records: "{{ gpufleet_stage.records }}"
    config: "{{ dns_records_config or (omit if dns_records_zones else '/etc/named.conf') }}"
    zones: "{{ dns_records_zones or omit }}"
    view: "{{ dns_records_view or omit }}"
    rndc_command: "{{ dns_records_rndc_command or ['rndc'] }}"
    server: "{{ dns_records_server or omit }}"
    port: "{{ dns_records_port or omit }}"
    source_address: "{{ dns_records_source_address or omit }}"
    wait_timeout: "{{ dns_records_timeout | default(omit, true) }}"
    replace: "{{ gpufleet_stage.settings.replace }}"
    edit_generated: "{{ dns_records_edit_generated or omit }}"
    on_conflict: skip
  run_once: false
  delegate_to: "{{ gpufleet_stage.server }}"
  become: "{{ gpufleet_stage.settings.become | default(false) }}"
