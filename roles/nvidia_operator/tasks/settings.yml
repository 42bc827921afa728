---
- name: Check the NVIDIA GPU Operator's settings
  gpufleet.openshift._settings_check:
    operators:
      - package: gpu-operator-certified
        namespace: "{{ nvidia_operator_namespace }}"
        source: "{{ nvidia_operator_source }}"
        channel: "{{ nvidia_operator_channel }}"
        version: "{{ nvidia_operator_version }}"
        approval: "{{ nvidia_operator_approval }}"
        repair_crds: "{{ nvidia_operator_repair_crds }}"
    nvidia:
      allocation: "{{ nvidia_operator_allocation }}"
      spec: "{{ nvidia_operator_cluster_policy or {} }}"
      gpu_cluster: "{{ nvidia_operator_gpu_cluster | gpufleet.openshift._from_text or {} }}"
      driver: "{{ __nvidia_operator_driver }}"
      driver_classes: "{{ nvidia_operator_driver_classes or [] }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
    wait_timeout: "{{ nvidia_operator_install_timeout }}"
