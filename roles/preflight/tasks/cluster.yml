---
- name: The connection leads to the intended cluster
  gpufleet.openshift.__cluster_check:
    domain: "{{ preflight_cluster_domain }}"
    id: "{{ preflight_cluster_id }}"
    nodes: >-
      {{ query('gpufleet.openshift.node_specs') | community.general.keep_keys(target=['name', 'addresses', 'provider'])
         if 'gpu_nodes' in group_names else [] }}
  register: preflight_result
  run_once: true
  delegate_to: localhost
  become: false
