---
- name: Cordon and drain the node
  gpufleet.openshift._node_repair:
    nodes: "{{ gpufleet_stage.repairs }}"
    state: out
    drain_check: "{{ gpufleet_stage.consent.node_remove_drain_check }}"
    discard_data: "{{ gpufleet_stage.consent.node_remove_discard_data }}"
    wait_timeout: "{{ repair_drain_timeout | default(omit, true) }}"
