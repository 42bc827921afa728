---
- name: Check that this is the intended cluster
  gpufleet.openshift._cluster_check:
    domain: "{{ preflight_cluster_domain }}"
    id: "{{ preflight_cluster_id }}"
    nodes: "{{ gpufleet_stage.expected_nodes }}"

- name: List the nodes that already have a GPU
  gpufleet.openshift.gpu_cluster_info:
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  when: gpufleet_stage.goal == 'adding'
