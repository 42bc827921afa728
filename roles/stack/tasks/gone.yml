---
- name: Look for failed nodes that the autoscaler has removed
  gpufleet.openshift._gpu_node_search:
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
    wait_timeout: 0
