---
- name: Upgrade NVIDIA's operator and drivers
  gpufleet.openshift._nvidia_upgrade:
    version: "{{ nvidia_operator_version }}"
    nodes: "{{ gpufleet_stage.nodes }}"
    driver: "{{ recipes_result.nvidia.driver | default(__nvidia_operator_driver) }}"
    driver_classes: "{{ recipes_result.nvidia.driver_classes | default(nvidia_operator_driver_classes) }}"
    force_eviction: "{{ gpufleet_stage.consent.nvidia_operator_force_eviction }}"
    restart_drivers: "{{ gpufleet_stage.consent.nvidia_operator_restart_drivers }}"
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
    drain_check: "{{ nvidia_operator_drain_check }}"
    wait_timeout: "{{ nvidia_operator_gpu_timeout }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  register: nvidia_operator_result

# From 25.10 a ClusterPolicy that does not mention CDI has it on.
- name: Fit the tenancy guard's settings to the new operator
  gpufleet.openshift._gpu_tenancy_guard:
    state: extended
    wait_timeout: "{{ nvidia_operator_gpu_timeout }}"
  when: not gpufleet_stage.predicts and nvidia_operator_result.operator is truthy
