---
- name: The AMD GPU Operator can be installed
  ansible.builtin.import_tasks: operator.yml
  vars:
    __amd_operator_looking: true
  check_mode: true
  diff: false
  run_once: true
  delegate_to: localhost
  become: false
  when: __amd_operator_nodes | length > 0
