---
- name: All that follows the drain can be done
  ansible.builtin.import_tasks: look.yml

- name: The drains would finish
  ansible.builtin.import_tasks: drain.yml
  vars:
    __node_remove_look_only: true
  diff: false
