---
- name: Wait for the cards' labels
  gpufleet.openshift._gpu_node_wait:
    nodes: "{{ gpufleet_stage.with_known_vendors }}"
    state: labelled
    wait_timeout: "{{ nfd_label_timeout }}"
  register: nfd_result
