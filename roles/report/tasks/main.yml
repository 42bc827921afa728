---
- name: The result for each node is shown
  vars:
    __report_stages:
      node_join: "{{ node_join_result.nodes | default([]) }}"
      nfd: "{{ nfd_result.nodes | default([]) }}"
      recipes: "{{ recipes_result.nodes | default([]) }}"
      nvidia_operator: "{{ nvidia_operator_result.nodes | default([]) }}"
      amd_operator: "{{ amd_operator_result.nodes | default([]) }}"
      gpu_sharing: "{{ gpu_sharing_result.nodes | default([]) }}"
      smoke_test: "{{ smoke_test_result.nodes | default([]) }}"
      gpu_tenancy: "{{ gpu_tenancy_result.nodes | default([]) }}"
    __report_rows: >-
      {{ query('gpufleet.openshift.node_specs', *ansible_play_hosts_all)
         | gpufleet.openshift.run_summary(__report_stages, ansible_play_hosts, ansible_check_mode) }}
  ansible.builtin.debug:
    msg: "{{ __report_rows | gpufleet.openshift.table(['node', 'address', 'gpus', 'driver', 'result']) }}"
  run_once: true
