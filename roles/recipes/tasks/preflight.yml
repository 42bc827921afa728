---
- name: The recipes fit, as far as can be told
  ansible.builtin.import_tasks: check.yml

- name: The tuning's rollout would finish
  ansible.builtin.import_tasks: tune.yml
  vars:
    __recipes_looking: true
  diff: false
