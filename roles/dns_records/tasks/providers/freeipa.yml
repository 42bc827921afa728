---
- name: Update DNS in FreeIPA
  run_once: false
  delegate_to: "{{ gpufleet_stage.server }}"
  block:
    - name: Compare the records
      ansible.builtin.import_tasks: query.yml
      vars: {__dns_records_waits: false}

    - name: Send the updates to FreeIPA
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
      loop: "{{ __dns_records_seen.updates | default([]) }}"
      loop_control:
        label: "{{ item.record }} {{ item.type }} in {{ item.zone }}"
      register: __dns_records_sent
      changed_when: __dns_records_sent is changed and not gpufleet_stage.quiet
      failed_when: false

    - name: Record the updates that were rejected
      gpufleet.openshift._settle: {rejected: "{{ __dns_records_sent.results }}"}

    - name: Confirm the records
      ansible.builtin.import_tasks: query.yml
      vars: {__dns_records_waits: true}
