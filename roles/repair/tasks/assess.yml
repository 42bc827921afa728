---
- name: Check the cards, and choose each node's repair
  gpufleet.openshift._node_repair:
    nodes: "{{ gpufleet_stage.repairs }}"
    state: assessed
    action: "{{ repair_action }}"
    health_timeout: "{{ gpu_health_timeout | default(omit, true) }}"
