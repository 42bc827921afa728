---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: nvidia_operator}
  register: __nvidia_operator_settings
  run_once: true

- name: Resolve the recipes, if their stage has not
  ansible.builtin.include_role: {name: gpufleet.openshift.recipes, tasks_from: resolve}
  when: recipes_result is undefined
  run_once: true

- name: The operator and the drivers are upgraded
  run_once: true
  delegate_to: localhost
  become: false
  block:
    - name: The upgrade is planned
      gpufleet.openshift.__nvidia_upgrade: &upgrade
        version: "{{ nvidia_operator_version }}"
        nodes: "{{ __nvidia_operator_nodes | community.general.keep_keys(target=['name', 'model']) }}"
        driver: "{{ recipes_result.nvidia.driver | default(__nvidia_operator_driver) }}"
        driver_classes: "{{ recipes_result.nvidia.driver_classes | default(nvidia_operator_driver_classes) }}"
        force_eviction: "{{ __nvidia_operator_settings.consent.nvidia_operator_force_eviction }}"
        restart_drivers: "{{ __nvidia_operator_settings.consent.nvidia_operator_restart_drivers }}"
        left_out_nodes: "{{ __nvidia_operator_settings.left_out }}"
        drain_check: "{{ nvidia_operator_drain_check }}"
        wait_timeout: "{{ nvidia_operator_gpu_timeout }}"
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
      register: __nvidia_operator_plan
      check_mode: true
      changed_when: ansible_check_mode and __nvidia_operator_plan is changed

    - name: The plan is shown
      ansible.builtin.debug:
        msg:
          operator: "{{ __nvidia_operator_plan.operator }}"
          drivers_that_restart: "{{ __nvidia_operator_plan.restarts }}"
          gpu_pods_that_end: "{{ __nvidia_operator_plan.gpu_pods }}"
      when: __nvidia_operator_plan.operator is truthy

    - name: Each node runs the new driver
      gpufleet.openshift.__nvidia_upgrade: *upgrade
      register: nvidia_operator_result
      when: not ansible_check_mode

    # From 25.10 a ClusterPolicy that does not mention CDI has it on.
    - name: Fit the tenancy guard's settings to the new operator
      gpufleet.openshift.__gpu_tenancy_guard:
        state: extended
        wait_timeout: "{{ nvidia_operator_gpu_timeout }}"
      when: not ansible_check_mode and __nvidia_operator_plan.operator is truthy
