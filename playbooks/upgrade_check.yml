---
- name: Choose the nodes
  ansible.builtin.import_playbook: plays/nodes.yml
  vars: {__nodes_from: survey or cluster}

- name: Check whether the GPUs would survive an upgrade of the cluster
  # The hosts only lend their variables. The check covers the whole cluster.
  hosts: "{{ 'gpu_nodes' if groups.gpu_nodes | default([]) else 'localhost' }}"
  gather_facts: false
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    - name: Check the upgrade, and report in any case
      tags: always
      block:
        - name: Check the upgrade
          ansible.builtin.import_role: {name: gpufleet.openshift.stages}
          vars: {stages_sequence: upgrade_check}
      always:
        - name: Write the report
          ansible.builtin.import_role: {name: gpufleet.openshift.report, rolespec_validate: false}
          vars: {report_kind: upgrade_check, gpufleet_report_decides: true}
