---
- name: Every call goes to the same AWX
  module_defaults:
    group/awx.awx.controller: "{{ awx_connection or {} }}"
  block:
    - name: The credentials exist
      ansible.builtin.import_tasks: credentials.yml

    - name: The image, the playbooks and the inventory are known
      ansible.builtin.import_tasks: sources.yml

    - name: The jobs can be launched
      ansible.builtin.import_tasks: jobs.yml
