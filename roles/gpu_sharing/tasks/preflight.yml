---
- name: The GPUs can be shared as wanted
  ansible.builtin.import_tasks: main.yml
  vars:
    __gpu_sharing_looking: true
  check_mode: true
  diff: false
