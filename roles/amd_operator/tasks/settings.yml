---
- name: Check the AMD GPU Operator's settings
  gpufleet.openshift._settings_check:
    operators:
      - package: kernel-module-management
        namespace: "{{ amd_operator_kmm_namespace }}"
        source: "{{ amd_operator_kmm_source }}"
        repair_crds: "{{ amd_operator_repair_crds }}"
      - package: amd-gpu-operator
        namespace: "{{ amd_operator_namespace }}"
        source: "{{ amd_operator_source }}"
        channel: "{{ amd_operator_channel }}"
        version: "{{ amd_operator_version }}"
        approval: "{{ amd_operator_approval }}"
        repair_crds: "{{ amd_operator_repair_crds }}"
    amd:
      allocation: "{{ amd_operator_allocation }}"
      spec: "{{ amd_operator_device_config or {} }}"
    wait_timeout: "{{ amd_operator_install_timeout }}"
