---
- name: Install the NVIDIA GPU Operator
  gpufleet.openshift.olm_operator:
    package: gpu-operator-certified
    namespace: "{{ nvidia_operator_namespace }}"
    source: "{{ nvidia_operator_source }}"
    channel: "{{ nvidia_operator_channel }}"
    version: "{{ nvidia_operator_version }}"
    allow_upgrade: false
    approval: "{{ nvidia_operator_approval }}"
    repair_crds: "{{ nvidia_operator_repair_crds }}"
    backup_dir: "{{ nvidia_operator_backup_dir }}"
    wait_timeout: "{{ nvidia_operator_install_timeout }}"
  register: __nvidia_operator_install

- name: Configure the ClusterPolicy and the drivers
  gpufleet.openshift._nvidia_config:
    allocation: "{{ nvidia_operator_allocation }}"
    gpu_cluster: "{{ nvidia_operator_gpu_cluster | gpufleet.openshift._from_text or {} }}"
    examples: "{{ __nvidia_operator_install.examples }}"
    operator_version: "{{ __nvidia_operator_install.version }}"
    nodes: "{{ gpufleet_stage.nodes }}"
    spec: "{{ recipes_result.nvidia.spec | default(nvidia_operator_cluster_policy) }}"
    driver: "{{ recipes_result.nvidia.driver | default(__nvidia_operator_driver) }}"
    driver_classes: "{{ recipes_result.nvidia.driver_classes | default(nvidia_operator_driver_classes) }}"
    restart_drivers: "{{ gpufleet_stage.consent.nvidia_operator_restart_drivers }}"
    force_eviction: "{{ gpufleet_stage.consent.nvidia_operator_force_eviction }}"
    drain_check: "{{ nvidia_operator_drain_check }}"
    wait_timeout: "{{ nvidia_operator_gpu_timeout }}"
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
    tenancy:
      mode: "{{ gpu_tenancy_mode | default('') }}"
      state: "{{ gpu_tenancy_state | default('') }}"
      taint: "{{ true if gpu_tenancy_taint | default('') in ['', none] else gpu_tenancy_taint }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
