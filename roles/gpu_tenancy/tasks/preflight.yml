---
- name: Check that the guard can be applied
  ansible.builtin.import_tasks: guard.yml
  vars:
    __gpu_tenancy_looking: true
  check_mode: true
  diff: false
  run_once: true
  delegate_to: localhost
  become: false
