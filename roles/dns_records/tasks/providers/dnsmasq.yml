---
- name: Edit the records of dnsmasq
  gpufleet.openshift.dnsmasq_records:
    records: "{{ gpufleet_stage.records }}"
    path: "{{ dns_records_config or omit }}"
    service: "{{ dns_records_service or (omit if dns_records_restart_command else 'dnsmasq') }}"
    restart_command: "{{ dns_records_restart_command or omit }}"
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
