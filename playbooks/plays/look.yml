---
# A play for each stage: after a rescued run_once task, Ansible drops the other hosts from ansible_play_hosts.
- name: "Look at {{ __look_stage | default('a stage') }}"
  hosts: "{{ 'gpu_nodes_surveyed' if survey_node_fqdn | default('', true) | trim else 'gpu_nodes' }}"
  gather_facts: false
  check_mode: true
  diff: true
  tags: "{{ __look_stage | default('never') }}"
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    - name: The stage is looked at, unless this is the wrong cluster
      when: __look_stage == 'preflight' or (preflight_result.cluster is defined and 'Wrong cluster' not in preflight_result.msg | default(''))
      block:
        - name: Nothing stands in its way
          ansible.builtin.include_role:
            name: "gpufleet.openshift.{{ __look_stage }}"
            tasks_from: "{{ __look_entry | default('preflight') }}"
      rescue:
        - name: The problem is kept for the report
          vars:
            # Only the host that ran a run_once task is told why it failed.
            __look_problem: >-
              {{ ansible_failed_result.results | default([]) | select('failed') | map(attribute='msg') | join(' ')
                 or ansible_failed_result.msg | default('') }}
          ansible.builtin.set_fact:
            plan_problems: "{{ plan_problems | default({}) | combine({__look_stage: __look_problem} if __look_problem else {}) }}"
            ansible_failed_result: {}
