---
- name: Check each node against its recipe
  gpufleet.openshift._gpu_recipe_info:
    recipes: "{{ gpufleet_stage.recipes }}"
    nodes: "{{ gpufleet_stage.with_settings.nodes }}"
    other_nodes: "{{ gpufleet_stage.with_settings.others }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
    nvidia:
      allocation: "{{ nvidia_operator_allocation | default('') }}"
      source: "{{ nvidia_operator_source | default('') }}"
      channel: "{{ nvidia_operator_channel | default('') }}"
      version: "{{ nvidia_operator_version | default('') }}"
      spec: "{{ nvidia_operator_cluster_policy | default({}) }}"
      driver_classes: "{{ nvidia_operator_driver_classes | default([]) }}"
      driver:
        version: "{{ nvidia_operator_driver_version | default('') }}"
        repository: "{{ nvidia_operator_driver_repository | default('') }}"
        image: "{{ nvidia_operator_driver_image | default('') }}"
        kernel_module_type: "{{ nvidia_operator_kernel_module_type | default('') }}"
    amd:
      source: "{{ amd_operator_source | default('') }}"
      channel: "{{ amd_operator_channel | default('') }}"
      version: "{{ amd_operator_version | default('') }}"
      spec: "{{ amd_operator_device_config | default({}) }}"
      pool: "{{ amd_operator_pool | default('amd', true) }}"
    apply: "{{ recipes_apply or omit }}"
    check: "{{ gpufleet_stage.goal != 'resolve' and (omit if recipes_check in ['', none] else recipes_check) }}"
    tuning: "{{ gpufleet_stage.goal != 'resolve' }}"
    installed: "{{ gpufleet_stage.goal == 'verify' }}"
  register: recipes_result
  no_log: true # the result repeats the operators' settings, which may hold a proxy's password
