---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: node_join}
  register: __node_join_settings
  run_once: true

- name: The nodes' certificate requests are approved
  gpufleet.openshift.node_csr:
    nodes: "{{ __node_join_settings.nodes | community.general.keep_keys(target=['name', 'addresses']) }}"
    wait_timeout: "{{ node_join_timeout }}"
  register: node_join_result
  # A node that does not exist yet has no request, but will have.
  changed_when: node_join_result is changed or (ansible_check_mode and node_join_result.nodes | default([]) | rejectattr('ok') | length > 0)
  run_once: true
  delegate_to: localhost
  become: false

- name: The requests that were left pending are listed
  ansible.builtin.debug:
    msg: "{{ node_join_result.refused | gpufleet.openshift.table(['name', 'reason']) }}"
  run_once: true
  when: node_join_result.refused | length > 0

- name: The node has joined
  ansible.builtin.fail:
    msg: "{{ __node_join_failure }}"
  when: not ansible_check_mode and __node_join_failure is truthy
  run_once: "{{ node_join_result | default({}) | gpufleet.openshift.node_failure is falsy }}"
