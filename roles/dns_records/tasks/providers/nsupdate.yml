---
- name: Update DNS by RFC 2136
  run_once: false
  delegate_to: "{{ gpufleet_stage.server }}"
  block:
    - name: Compare the records
      ansible.builtin.import_tasks: query.yml
      vars: {__dns_records_waits: false}

    - name: Send the updates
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
