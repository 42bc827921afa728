---
# A driver change also reaches nodes that are not in the inventory. The operator takes one node after another.
- name: Wait for the nodes to offer their AMD GPUs
  gpufleet.openshift._gpu_node_wait:
    nodes: "{{ gpufleet_stage.with_restarting }}"
    operator_namespace: "{{ __amd_operator_install.namespace }}"
    wait_timeout: "{{ amd_operator_gpu_timeout | int(2400) * (__amd_operator_plan.restarts | length or 1) }}"
  register: amd_operator_result
