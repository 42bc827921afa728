---
- name: Choose the nodes
  ansible.builtin.import_playbook: plays/named_nodes.yml
  vars: {__nodes_named_by: repair_nodes, __nodes_from: survey or named}

- name: Repair the named nodes
  hosts: repair_nodes_named
  gather_facts: false
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    - name: Run the stages, and report in any case
      tags: always
      block:
        - name: Run the stages
          ansible.builtin.import_role: {name: gpufleet.openshift.stages}
          vars: {stages_sequence: repair}
      always:
        - name: Write the report
          ansible.builtin.import_role: {name: gpufleet.openshift.report, rolespec_validate: false}
          vars: {report_kind: repair, gpufleet_report_decides: true}
