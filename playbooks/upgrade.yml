---
- name: Choose the nodes
  ansible.builtin.import_playbook: plays/nodes.yml
  vars: {__nodes_from: survey or cluster}

- name: Upgrade the GPU operators and the drivers
  hosts: "{{ 'gpu_nodes_surveyed' if survey_node_fqdn | default('', true) | trim else 'gpu_nodes' if groups.gpu_nodes | default([]) else 'localhost' }}"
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
          vars: {stages_sequence: upgrade}
      always:
        - name: Write the report
          ansible.builtin.import_role: {name: gpufleet.openshift.report, rolespec_validate: false}
          vars: {report_kind: upgrade, gpufleet_report_decides: true}
