---
- name: Choose the nodes
  ansible.builtin.import_playbook: plays/nodes.yml

- name: Choose the nodes to remove
  hosts: gpu_nodes
  gather_facts: false
  tags: always
  tasks:
    - name: Group the nodes that node_remove_nodes names
      ansible.builtin.add_host:
        name: "{{ item }}"
        groups: node_remove_named
      loop: "{{ query('gpufleet.openshift._chosen_nodes', 'removal') }}"
      changed_when: false

- name: Remove the named nodes
  hosts: node_remove_named
  gather_facts: false
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    - name: Run the stages, and report in any case
      # Tags choose among the stages' steps.
      tags: always
      block:
        - name: Run the stages
          ansible.builtin.import_role: {name: gpufleet.openshift.stages}
          vars: {stages_sequence: remove}
      always:
        - name: Write the report
          ansible.builtin.import_role: {name: gpufleet.openshift.report, rolespec_validate: false}
          vars: {report_kind: removal, gpufleet_report_decides: true}
