---
- name: Create the objects in AWX
  module_defaults:
    group/awx.awx.controller: "{{ awx_connection or {} }}"
  block:
    - name: Set up the credentials
      ansible.builtin.import_tasks: credentials.yml

    - name: Set up the image, the projects and the inventory
      ansible.builtin.import_tasks: sources.yml

    - name: Set up the job templates and the workflow
      ansible.builtin.import_tasks: jobs.yml
