---
- name: The cluster is guarded as wanted, and audited
  run_once: true
  delegate_to: localhost
  become: false
  block:
    - name: The guard is seen to
      ansible.builtin.import_tasks: guard.yml

    - name: The guard has been tried on the nodes
      gpufleet.openshift.gpu_tenancy_test:
        nodes: "{{ [] if __gpu_tenancy_goal == 'present' else __gpu_tenancy_nodes }}"
        image: "{{ gpu_tenancy_image or smoke_test_image | default('') }}"
        node_images: "{{ recipes_result.smoke_tests | default([]) }}"
        reuse_proof: "{{ not gpu_tenancy_force_test | default(false, true) | bool }}"
        wait_timeout: "{{ gpu_tenancy_timeout or omit }}"
      register: gpu_tenancy_result
      when: __gpu_tenancy_guard.enforced and (__gpu_tenancy_goal == 'present' or __gpu_tenancy_nodes | length > 0)

    - name: It is known who could use GPUs without a request
      gpufleet.openshift.gpu_tenancy_info:
        shared_namespaces: "{{ gpu_tenancy_shared_namespaces or [] }}"
      register: gpu_tenancy_audit

    - name: The audit is shown
      ansible.builtin.debug:
        msg: "{{ gpu_tenancy_audit | gpufleet.openshift.tenancy_lines }}"

    - name: The guard holds on the nodes that are not of this play
      vars:
        __gpu_tenancy_leaks: >-
          {{ gpu_tenancy_result.nodes | default([]) | rejectattr('ok') | rejectattr('name', 'in', __gpu_tenancy_nodes) }}
      ansible.builtin.fail:
        msg: "{{ __gpu_tenancy_leaks | gpufleet.openshift.table(['name', 'reason']) }}"
      when: not ansible_check_mode and __gpu_tenancy_leaks | length > 0

- name: The guard holds on the node
  vars:
    __gpu_tenancy_failure: >-
      {{ gpu_tenancy_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
  ansible.builtin.fail:
    msg: "{{ __gpu_tenancy_failure }}"
  when: not ansible_check_mode and 'gpu_nodes' in group_names and __gpu_tenancy_failure is truthy
  run_once: "{{ gpu_tenancy_result | default({}) | gpufleet.openshift.node_failure is falsy }}"
