---
- name: Drain the nodes
  gpufleet.openshift._node_drain:
    nodes: "{{ gpufleet_stage.nodes }}"
    purpose: removal
    drain_check: "{{ gpufleet_stage.consent.node_remove_drain_check }}"
    allow_not_ready: "{{ gpufleet_stage.consent.node_remove_allow_not_ready }}"
    discard_data: "{{ gpufleet_stage.consent.node_remove_discard_data }}"
    wait_timeout: "{{ node_remove_drain_timeout | default(omit, true) }}"
