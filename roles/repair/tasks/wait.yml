---
- name: Wait for the node to be Ready
  gpufleet.openshift._node_repair:
    nodes: "{{ gpufleet_stage.repairs }}"
    state: ready
    wait_timeout: "{{ repair_boot_timeout | default('', true) | trim or 1800 }}"
