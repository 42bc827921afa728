---
- name: Node Feature Discovery runs
  ansible.builtin.import_tasks: operator.yml
  vars:
    __nfd_looking: false
  run_once: true
  delegate_to: localhost
  become: false
  when: not nfd_verify_only | bool

- name: The nodes' cards are labelled
  gpufleet.openshift.gpu_node_wait:
    nodes: "{{ query('gpufleet.openshift.node_specs') | community.general.keep_keys(target=['name']) }}"
    state: labelled
    wait_timeout: "{{ nfd_label_timeout }}"
  register: nfd_result
  run_once: true
  delegate_to: localhost
  become: false

- name: The node's card is labelled
  vars:
    __nfd_node: "{{ lookup('gpufleet.openshift.node_specs', inventory_hostname).name }}"
    __nfd_own: "{{ nfd_result.nodes | selectattr('name', 'eq', __nfd_node) | first }}"
  ansible.builtin.fail:
    msg: "{{ __nfd_own.reason }}"
  when: not ansible_check_mode and not __nfd_own.ok
