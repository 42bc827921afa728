---
- name: The GPUs can be shared as wanted
  ansible.builtin.import_tasks: main.yml
  vars:
    __gpu_sharing_looking: true
  check_mode: true
  diff: false

- name: The look is not taken for a result
  ansible.builtin.set_fact:
    gpu_sharing_result: {}
  run_once: true
