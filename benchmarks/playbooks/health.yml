---
- name: Check the GPUs of the inventory's nodes
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Check the nodes
      gpufleet.openshift.gpu_health_info:
        nodes: "{{ groups.gpu_nodes }}"
      register: health
      failed_when: health.nodes | map(attribute='verdict') | unique != ['healthy']
