---
- name: Check the settings
  ansible.builtin.import_tasks: settings.yml

# Included, not imported, so that the rest of the collection loads without awx.awx.
- name: Set up AWX
  ansible.builtin.include_tasks: connect.yml
