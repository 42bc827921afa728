---
- name: Find the nodes that show a card
  gpufleet.openshift._gpu_node_search:
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
