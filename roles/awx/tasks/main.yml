---
- name: The settings are complete
  ansible.builtin.import_tasks: settings.yml

# Included, not imported, so that the rest of the collection loads without awx.awx.
- name: AWX has the objects
  ansible.builtin.include_tasks: connect.yml
