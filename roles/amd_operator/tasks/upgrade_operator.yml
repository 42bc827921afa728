---
- name: Upgrade AMD's operator and driver
  gpufleet.openshift._amd_upgrade:
    version: "{{ amd_operator_version }}"
    spec: "{{ recipes_result.amd.spec | default(amd_operator_device_config) }}"
    driver_version: "{{ amd_operator_driver_version }}"
    restart_drivers: "{{ gpufleet_stage.consent.amd_operator_restart_drivers }}"
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
    drain_check: "{{ amd_operator_drain_check }}"
    wait_timeout: "{{ amd_operator_gpu_timeout }}"
  register: amd_operator_result
