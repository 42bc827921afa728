---
- name: Check the records of another team's DNS
  run_once: false
  delegate_to: "{{ gpufleet_stage.server }}"
  block:
    - name: Compare the records
      ansible.builtin.import_tasks: query.yml
      vars: {__dns_records_waits: false}

    - name: Confirm the records
      ansible.builtin.import_tasks: query.yml
      vars: {__dns_records_waits: true}
