---
- name: Read what the cluster knows of the machines
  gpufleet.openshift._node_presence_info:
    nodes: "{{ gpufleet_stage.nodes }}"
