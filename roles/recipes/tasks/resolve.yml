---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: recipes}
  register: __recipes_settings
  run_once: true

- name: Each node's recipe is known, and how it fits
  gpufleet.openshift.__gpu_recipe_info:
    recipes: "{{ query('gpufleet.openshift.recipe_files', paths=recipes_paths) }}"
    nodes: "{{ __recipes_settings.nodes | gpufleet.openshift._with_settings }}"
    other_nodes: "{{ __recipes_settings.other_nodes | gpufleet.openshift._with_settings }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
    nvidia:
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
    check: "{{ __recipes_judging and (omit if recipes_check in ['', none] else recipes_check) }}"
    tuning: "{{ __recipes_judging }}"
    installed: "{{ __recipes_installed }}"
  register: recipes_result
  run_once: true
  delegate_to: localhost
  become: false
