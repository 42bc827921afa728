---
- name: The nodes are known
  ansible.builtin.import_playbook: plays/nodes.yml
  vars: {__nodes_are_optional: true}

- name: The GPU nodes still work
  hosts: "{{ 'gpu_nodes_surveyed' if survey_node_fqdn | default('', true) | trim else 'gpu_nodes' if groups.gpu_nodes | default([]) else 'localhost' }}"
  gather_facts: false
  any_errors_fatal: true
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    - name: The cluster is the intended one
      ansible.builtin.import_role:
        name: gpufleet.openshift.preflight
        tasks_from: identity

    - name: The nodes are checked
      ansible.builtin.import_role:
        name: gpufleet.openshift.verify

    - name: The verification is summed up
      ansible.builtin.import_role:
        name: gpufleet.openshift.report
      vars:
        report_kind: verification
      tags: always

    - name: The verification has found no error # noqa: run-once[task]
      ansible.builtin.fail:
        msg: "The verification has found {{ report_result.findings | selectattr('severity', 'eq', 'error') | list | length }} errors, listed above."
      when: not report_result.ok
      run_once: true
      tags: always
