---
- name: Install NFD and the GPU Operator with the collection
  hosts: gpu_nodes
  gather_facts: false
  roles:
    - gpufleet.openshift.nfd
    - gpufleet.openshift.nvidia_operator
