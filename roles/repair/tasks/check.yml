---
- name: Check the cards again
  gpufleet.openshift._node_repair:
    nodes: "{{ gpufleet_stage.repairs }}"
    state: checked
    health_timeout: "{{ gpu_health_timeout | default(omit, true) }}"
