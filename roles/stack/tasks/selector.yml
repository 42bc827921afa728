---
- name: Check the node selector
  gpufleet.openshift._gpu_node_search:
    label_selector: "{{ stack_node_selector }}"
