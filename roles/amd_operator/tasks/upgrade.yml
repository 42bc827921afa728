---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: amd_operator}
  register: __amd_operator_settings
  run_once: true

- name: Resolve the recipes, if their stage has not
  ansible.builtin.include_role: {name: gpufleet.openshift.recipes, tasks_from: resolve}
  when: recipes_result is undefined
  run_once: true

- name: Upgrade AMD's operator and driver
  run_once: true
  delegate_to: localhost
  become: false
  block:
    - name: Plan AMD's upgrade
      gpufleet.openshift.__amd_upgrade: &upgrade
        version: "{{ amd_operator_version }}"
        spec: "{{ recipes_result.amd.spec | default(amd_operator_device_config) }}"
        driver_version: "{{ amd_operator_driver_version }}"
        restart_drivers: "{{ __amd_operator_settings.consent.amd_operator_restart_drivers }}"
        left_out_nodes: "{{ __amd_operator_settings.left_out }}"
        drain_check: "{{ amd_operator_drain_check }}"
        wait_timeout: "{{ amd_operator_gpu_timeout }}"
      register: __amd_operator_upgrade_plan
      check_mode: true
      changed_when: ansible_check_mode and __amd_operator_upgrade_plan is changed
      when: __amd_operator_looking

    - name: Show AMD's plan
      ansible.builtin.debug:
        msg:
          operator: "{{ __amd_operator_upgrade_plan.operator }}"
          drivers_that_restart: "{{ __amd_operator_upgrade_plan.restarts }}"
          nodes_that_reboot: "{{ __amd_operator_upgrade_plan.rebooted }}"
          gpu_pods_that_end: "{{ __amd_operator_upgrade_plan.gpu_pods }}"
      when: __amd_operator_looking

    - name: Upgrade, and follow each AMD node
      gpufleet.openshift.__amd_upgrade: *upgrade
      register: amd_operator_result
      when: not ansible_check_mode and not __amd_operator_looking
