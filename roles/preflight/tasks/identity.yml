---
- name: The inventory is valid
  vars:
    __preflight_problems: "{{ query('gpufleet.openshift.inventory_problems', *groups.gpu_nodes | default([])) }}"
  ansible.builtin.fail:
    msg: "{{ __preflight_problems | join('\n') }}"
  when: __preflight_problems | length > 0
  run_once: true

- name: The connection leads to the intended cluster
  gpufleet.openshift.cluster_check:
    domain: "{{ preflight_cluster_domain }}"
    id: "{{ preflight_cluster_id }}"
    nodes: "{{ query('gpufleet.openshift.node_specs') | community.general.keep_keys(target=['name', 'addresses']) }}"
  register: preflight_result
  run_once: true
  delegate_to: localhost
  become: false
