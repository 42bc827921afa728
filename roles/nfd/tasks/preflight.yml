---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: nfd}
  register: __nfd_settings
  run_once: true

- name: Node Feature Discovery can be installed
  ansible.builtin.import_tasks: operator.yml
  vars:
    __nfd_looking: true
  check_mode: true
  diff: false
  run_once: true
  delegate_to: localhost
  become: false
  when: not nfd_verify_only | bool
