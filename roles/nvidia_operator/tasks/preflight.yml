---
- name: The GPU Operator can be installed
  ansible.builtin.import_tasks: operator.yml
  vars:
    __nvidia_operator_looking: true
  check_mode: true
  diff: false
  run_once: true
  delegate_to: localhost
  become: false
  when: __nvidia_operator_nodes | length > 0
