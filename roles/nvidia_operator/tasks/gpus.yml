---
- name: Wait for the nodes to offer their NVIDIA GPUs
  gpufleet.openshift._gpu_node_wait:
    nodes: "{{ gpufleet_stage.nodes }}"
    sharing_follows: "{{ gpufleet_stage.sharing_follows }}"
    operator_namespace: "{{ __nvidia_operator_install.namespace }}"
    wait_timeout: "{{ nvidia_operator_gpu_timeout }}"
  register: nvidia_operator_result
