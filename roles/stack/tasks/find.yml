---
- name: Find the nodes that have a card
  gpufleet.openshift._gpu_node_search:
    label_selector: "{{ stack_node_selector }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
    wait_timeout: "{{ nfd_label_timeout | default(omit, true) }}"
