---
- name: The drivers and the cards are as the recipes and the inventory say
  ansible.builtin.import_tasks: check.yml
  vars:
    __recipes_installed: true
