---
- name: The node is described, with the pool for its tuning
  vars:
    __recipes_spec: "{{ lookup('gpufleet.openshift.node_specs', inventory_hostname) }}"
    __recipes_vendors_pool: "{{ amd_operator_pool | default('amd') if __recipes_spec.vendor == 'amd' else '' }}"
  ansible.builtin.set_fact:
    __recipes_node: "{{ __recipes_spec | combine({'pool': recipes_pool or __recipes_vendors_pool}) }}"
  when: __recipes_tunes | bool
  run_once: "{{ not __recipes_tunes | bool }}"

- name: Each node's recipe is known, and how it fits
  gpufleet.openshift.gpu_recipe_info:
    recipes: "{{ query('gpufleet.openshift.recipe_files', paths=recipes_paths) }}"
    nodes: >-
      {{ ansible_play_hosts | map('extract', hostvars, '__recipes_node') | list if __recipes_tunes | bool
         else query('gpufleet.openshift.node_specs') }}
    other_nodes: "{{ query('gpufleet.openshift.node_specs', *__recipes_others) if __recipes_others else [] }}"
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
    apply: "{{ recipes_apply or omit }}"
    check: "{{ omit if recipes_check in ['', none] else recipes_check }}"
    tuning: "{{ __recipes_tunes }}"
    installed: "{{ __recipes_installed }}"
  register: recipes_result
  run_once: true
  delegate_to: localhost
  become: false

- name: The node meets its recipe's constraints
  ansible.builtin.fail:
    msg: "{{ inventory_hostname }}: {{ __recipes_failure }}"
  when: __recipes_failure is truthy
  run_once: "{{ recipes_result | default({}) | gpufleet.openshift.node_failure is falsy }}"
