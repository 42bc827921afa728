---
- name: The settings make sense
  ansible.builtin.import_tasks: settings.yml

- name: The cards can be set aside
  ansible.builtin.import_tasks: cards.yml
  vars:
    __passthrough_host_look_only: true
    __passthrough_host_goal: The cards can be set aside
