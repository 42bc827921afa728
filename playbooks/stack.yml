---
- name: Choose the variables
  # Not localhost alone, which --limit would leave out together with this check.
  hosts: localhost:all
  gather_facts: false
  tags: always
  tasks:
    - name: Refuse to choose nodes by the inventory
      ansible.builtin.fail:
        msg: The playbook stack finds its nodes in the cluster. Narrow it with stack_node_selector, not with --limit or a survey's node.
      when: ansible_limit | default(survey_node_fqdn, true) | default('', true) | trim is truthy
      run_once: true

    - name: Give localhost the variables of gpu_nodes, if that group has no host
      ansible.builtin.group_by: {key: gpu_nodes}
      when: inventory_hostname == 'localhost' and groups.gpu_nodes | default([]) is falsy
      changed_when: false

- name: Set up the cluster's GPU nodes
  # One host is enough, for the variables that hold for the whole cluster.
  hosts: gpu_nodes[0]
  gather_facts: false
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    - name: Run the stages, and report in any case
      # Tags choose among the stages' steps.
      tags: always
      block:
        - name: Run the stages
          ansible.builtin.import_role: {name: gpufleet.openshift.stack, rolespec_validate: false}
      always:
        - name: Write the report
          ansible.builtin.import_role: {name: gpufleet.openshift.report, rolespec_validate: false}
          vars:
            report_kind: "{{ 'uninstall' if stack_state | default('') | string | trim | lower == 'absent' else 'run' }}"
            gpufleet_report_decides: true
