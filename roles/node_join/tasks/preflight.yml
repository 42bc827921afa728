---
- name: It is known which nodes are still to join
  gpufleet.openshift.__node_presence_info:
    nodes: "{{ query('gpufleet.openshift.node_specs') | community.general.keep_keys(target=['name', 'mac']) }}"
  register: node_join_presence
  run_once: true
  delegate_to: localhost
  become: false

- name: Check that the new nodes can join
  ansible.builtin.import_tasks: obstacles.yml
