---
- name: Wait for the node to offer its GPUs
  gpufleet.openshift._gpu_node_wait:
    nodes: "{{ gpufleet_stage.nodes }}"
    wait_timeout: "{{ repair_boot_timeout | default(omit, true) }}"
