---
- name: Guard and audit the cluster
  run_once: true
  delegate_to: localhost
  become: false
  block:
    - name: Apply the guard
      ansible.builtin.import_tasks: guard.yml

    - name: Prove the guard on the nodes
      gpufleet.openshift.__gpu_tenancy_test:
        nodes: "{{ __gpu_tenancy_nodes if __gpu_tenancy_goal == 'extended' else [] }}"
        # Nodes outside the inventory are tested only where the run has changed something on them.
        among_nodes: "{{ [] if __gpu_tenancy_goal == 'present' or __gpu_tenancy_guard.previous_settings else __gpu_tenancy_nodes }}"
        skip_nodes: "{{ __gpu_tenancy_settings.other_nodes | map(attribute='name') | list }}"
        roll_back_to: "{{ __gpu_tenancy_guard.previous_settings }}"
        image: "{{ gpu_tenancy_image or smoke_test_image | default('') }}"
        node_images: "{{ recipes_result.smoke_tests | default([]) }}"
        reuse_proof: "{{ not gpu_tenancy_force_test | default(false, true) | bool }}"
        wait_timeout: "{{ gpu_tenancy_timeout or omit }}"
      register: gpu_tenancy_result
      when: __gpu_tenancy_guard.enforced and (__gpu_tenancy_goal != 'extended' or __gpu_tenancy_nodes | length > 0)

    - name: Find the pods that could use GPUs without a request
      gpufleet.openshift.gpu_tenancy_info:
        shared_namespaces: "{{ __gpu_tenancy_settings.united.gpu_tenancy_shared_namespaces }}"
      register: gpu_tenancy_audit

    - name: Show the audit
      ansible.builtin.debug:
        msg: "{{ gpu_tenancy_audit | gpufleet.openshift.tenancy_lines }}"

    - name: Fail if the proof failed on a node outside the inventory
      vars:
        __gpu_tenancy_leaks: >-
          {{ gpu_tenancy_result.nodes | default([]) | rejectattr('ok') | rejectattr('name', 'in', __gpu_tenancy_nodes) }}
      ansible.builtin.fail:
        msg: "{{ __gpu_tenancy_leaks | gpufleet.openshift.table(['name', 'reason']) }}"
      when: not ansible_check_mode and __gpu_tenancy_leaks | length > 0

- name: Fail the nodes whose proof failed
  vars:
    __gpu_tenancy_failure: >-
      {{ gpu_tenancy_result | gpufleet.openshift.node_failure(lookup('gpufleet.openshift.node_specs', inventory_hostname).name) }}
  ansible.builtin.fail:
    msg: "{{ __gpu_tenancy_failure }}"
  when: not ansible_check_mode and 'gpu_nodes' in group_names and __gpu_tenancy_failure is truthy
  run_once: "{{ gpu_tenancy_result | default({}) | gpufleet.openshift.node_failure is falsy }}"
