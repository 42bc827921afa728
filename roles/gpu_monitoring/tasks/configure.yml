---
- name: Set up the GPUs' metrics, alerts and dashboard
  gpufleet.openshift._gpu_monitoring:
    state: "{{ gpu_monitoring_state | default('', true) | trim | lower or 'present' }}"
    manual_url: "{{ gpu_monitoring_manual_url | default(omit, true) }}"
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
    planned_vendors: "{{ gpufleet_stage.planned_vendors }}"
    nvidia:
      allocation: "{{ nvidia_operator_allocation | default('') }}"
      namespace: "{{ nvidia_operator_namespace | default('', true) | trim }}"
      version: "{{ nvidia_operator_version | default('', true) | trim }}"
      spec: >-
        {{ nvidia_operator_gpu_cluster | default({}) | gpufleet.openshift._from_text
           or recipes_result.nvidia.spec | default(nvidia_operator_cluster_policy | default({}, true)) }}
    amd:
      namespace: "{{ amd_operator_namespace | default('', true) | trim }}"
      version: "{{ amd_operator_version | default('', true) | trim }}"
      spec: "{{ recipes_result.amd.spec | default(amd_operator_device_config | default({}, true)) }}"
