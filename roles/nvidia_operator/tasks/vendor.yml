---
- name: Refuse cards that nothing shows to be NVIDIA's
  gpufleet.openshift._gpu_node_wait:
    nodes: "{{ gpufleet_stage.nodes }}"
    state: labelled
    wait_timeout: 0
