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
        - name: Keep the problem for the report
          vars:
            # Only the host that ran a run_once task is told why it failed.
            __look_told: "{{ ansible_play_hosts_all | map('extract', hostvars) | map(attribute='ansible_failed_result', default={}) | select }}"
            __look_failure: "{{ ansible_failed_result | default({}) or __look_told | first }}"
            __look_problem: >-
              {{ __look_failure.results | default([]) | select('failed') | map(attribute='msg') | join(' ') or __look_failure.msg }}
          ansible.builtin.set_fact:
            __look_problems: "{{ __look_problems | default({}) | combine({__look_stage: __look_problem}) }}"

        - name: Forget the failure
          ansible.builtin.set_fact:
            ansible_failed_result: {}

        # Ansible keeps the other hosts of a failed run_once task out of all later plays, rescued or not.
        - name: Take every node on to the next stage
          ansible.builtin.meta: clear_host_errors
