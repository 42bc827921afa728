---
- name: Find the nodes that show a GPU
  gpufleet.openshift.gpu_cluster_info:
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
