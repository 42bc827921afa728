---
- name: The operator is installed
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
  changed_when: __nvidia_operator_install is changed and not __nvidia_operator_looking

- name: The ClusterPolicy has the wanted settings, and drivers that fit the cards
  gpufleet.openshift.__nvidia_config:
    examples: "{{ __nvidia_operator_install.examples }}"
    operator_version: "{{ __nvidia_operator_install.version }}"
    nodes: "{{ __nvidia_operator_nodes | community.general.keep_keys(target=['name', 'model']) }}"
    spec: "{{ recipes_result.nvidia.spec | default(nvidia_operator_cluster_policy) }}"
    driver: "{{ recipes_result.nvidia.driver | default(__nvidia_operator_driver) }}"
    driver_classes: "{{ recipes_result.nvidia.driver_classes | default(nvidia_operator_driver_classes) }}"
    restart_drivers: "{{ __nvidia_operator_settings.consent.nvidia_operator_restart_drivers }}"
    force_eviction: "{{ __nvidia_operator_settings.consent.nvidia_operator_force_eviction }}"
    drain_check: "{{ nvidia_operator_drain_check }}"
    wait_timeout: "{{ nvidia_operator_gpu_timeout }}"
    left_out_nodes: "{{ __nvidia_operator_settings.left_out }}"
    tenancy:
      mode: "{{ gpu_tenancy_mode | default('') }}"
      state: "{{ gpu_tenancy_state | default('') }}"
      taint: "{{ true if gpu_tenancy_taint | default('') in ['', none] else gpu_tenancy_taint }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  register: __nvidia_operator_config
  changed_when: __nvidia_operator_config is changed and not __nvidia_operator_looking
