---
- name: NFD and the GPU Operator are installed by the collection
  hosts: gpu_nodes
  gather_facts: false
  roles:
    - gpufleet.openshift.nfd
    - gpufleet.openshift.nvidia_operator
