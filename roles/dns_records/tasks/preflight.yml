---
- name: The DNS records could be brought about
  ansible.builtin.import_tasks: main.yml
  vars:
    __dns_records_only_look: true
