---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: nfd}
  register: __nfd_settings
  run_once: true

- name: Node Feature Discovery runs
  ansible.builtin.import_tasks: operator.yml
  vars:
    __nfd_looking: false
  run_once: true
  delegate_to: localhost
  become: false
  when: not nfd_verify_only | bool

- name: The nodes' cards are labelled
  gpufleet.openshift.__gpu_node_wait:
    nodes: "{{ __nfd_known + __nfd_unknown }}"
    state: labelled
    wait_timeout: "{{ nfd_label_timeout }}"
  register: nfd_result
  run_once: true
  delegate_to: localhost
  become: false

- name: The node's card is labelled
  ansible.builtin.fail:
    msg: "{{ __nfd_failure }}"
  when: not ansible_check_mode and __nfd_failure is truthy
  run_once: "{{ nfd_result | default({}) | gpufleet.openshift.node_failure is falsy }}"
