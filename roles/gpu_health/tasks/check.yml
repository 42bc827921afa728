---
- name: Ask the vendors' tools about each card
  gpufleet.openshift.gpu_health_info:
    nodes: "{{ gpufleet_stage.names }}"
    timeout: "{{ gpu_health_timeout | default(omit, true) }}"
  register: gpu_health_result
