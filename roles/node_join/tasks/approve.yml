---
- name: Approve the nodes' certificate requests
  gpufleet.openshift.node_csr:
    nodes: "{{ gpufleet_stage.nodes }}"
    skip_node_rules: true
    wait_timeout: "{{ node_join_timeout }}"
  register: node_join_result
