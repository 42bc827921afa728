---
- name: The nodes are known
  ansible.builtin.import_playbook: plays/nodes.yml

- name: It is known which nodes go
  hosts: gpu_nodes
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: The nodes are those that node_remove_nodes names
      ansible.builtin.import_role:
        name: gpufleet.openshift.node_remove
        tasks_from: choose
      tags: always

- name: The named nodes are out of the cluster
  hosts: node_remove_named
  gather_facts: false
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    - name: Each node goes as far as it can
      block:
        - name: The nodes are removed
          ansible.builtin.import_role:
            name: gpufleet.openshift.node_remove
      always:
        - name: The run is summed up
          ansible.builtin.import_role:
            name: gpufleet.openshift.node_remove
            tasks_from: report
          tags: always
