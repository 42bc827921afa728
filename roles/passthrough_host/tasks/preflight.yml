---
- name: Check the settings
  ansible.builtin.import_tasks: settings.yml

- name: Check the cards
  ansible.builtin.import_tasks: cards.yml
  check_mode: true
  changed_when: false
