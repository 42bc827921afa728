---
- name: Check that each node offers all its GPUs
  gpufleet.openshift._gpu_node_wait:
    nodes: "{{ gpufleet_stage.nodes }}"
    wait_timeout: 0
