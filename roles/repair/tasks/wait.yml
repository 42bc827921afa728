---
- name: Wait for the node to be Ready
  gpufleet.openshift._node_repair:
    nodes: "{{ gpufleet_stage.repairs }}"
    state: ready
    wait_timeout: "{{ repair_boot_timeout | default(1800, true) }}"
