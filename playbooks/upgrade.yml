---
- name: The nodes are known
  ansible.builtin.import_playbook: plays/nodes.yml

- name: The GPU operators and the drivers have the named versions
  hosts: "{{ 'gpu_nodes_surveyed' if survey_node_fqdn | default('', true) | trim else 'gpu_nodes' }}"
  gather_facts: false
  any_errors_fatal: true
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  vars:
    __upgrade_packages: "{{ __upgrade_subscriptions.resources | map(attribute='spec.name') }}"
    __upgrade_amd_named: "{{ [amd_operator_version | default(''), amd_operator_driver_version | default('')] | select | length > 0 }}"
    __upgrade_nvidia_named: >-
      {{ [nvidia_operator_version | default(''), nvidia_operator_driver_version | default(''), nvidia_operator_driver_classes | default([])]
         | select | length > 0 }}
    # A version for one vendor leaves the other alone.
    __upgrade_amd: "{{ __upgrade_amd_named | bool or ('amd-gpu-operator' in __upgrade_packages and not __upgrade_nvidia_named | bool) }}"
    __upgrade_nvidia: "{{ __upgrade_nvidia_named | bool or ('gpu-operator-certified' in __upgrade_packages and not __upgrade_amd_named | bool) }}"
  tasks:
    - name: The cluster is the intended one
      ansible.builtin.import_role:
        name: gpufleet.openshift.preflight
        tasks_from: identity

    - name: List the installed operators # noqa: run-once[task]
      kubernetes.core.k8s_info:
        api_version: operators.coreos.com/v1alpha1
        kind: Subscription
      register: __upgrade_subscriptions
      run_once: true
      delegate_to: localhost
      become: false

    # Before NVIDIA's upgrade, so that a refusal for either vendor comes before any change.
    - name: Plan the upgrade of AMD's operator and driver
      ansible.builtin.import_role:
        name: gpufleet.openshift.amd_operator
        tasks_from: upgrade
      vars:
        __amd_operator_looking: true
      when: __upgrade_amd | bool

    # Without either operator, this says what is missing.
    - name: Upgrade NVIDIA's operator and drivers
      ansible.builtin.import_role:
        name: gpufleet.openshift.nvidia_operator
        tasks_from: upgrade
      when: __upgrade_nvidia | bool or not __upgrade_amd | bool

    - name: Upgrade AMD's operator and driver
      ansible.builtin.import_role:
        name: gpufleet.openshift.amd_operator
        tasks_from: upgrade
      vars:
        __amd_operator_looking: false
      when: __upgrade_amd | bool and not ansible_check_mode

    - name: Test every GPU node again
      run_once: true
      when: not ansible_check_mode
      vars:
        __upgrade_nodes: "{{ nvidia_operator_result.nodes | default([]) + amd_operator_result.nodes | default([]) }}"
        __upgrade_results: "{{ __upgrade_nodes | rejectattr('ok') + __upgrade_test.nodes }}"
      block:
        - name: The recipes' test images are known
          gpufleet.openshift.__gpu_recipe_info:
            recipes: "{{ query('gpufleet.openshift.recipe_files', paths=recipes_paths | default([])) }}"
            nodes: "{{ __upgrade_nodes | community.general.keep_keys(target=['name']) }}"
            catalogue: "{{ gpu_catalogue | default(omit, true) }}"
            installed: true
            check: false
          register: __upgrade_recipes
          delegate_to: localhost
          become: false

        - name: Run CUDA or ROCm on the upgraded nodes
          gpufleet.openshift.gpu_smoke_test:
            nodes: "{{ __upgrade_nodes | selectattr('ok') | map(attribute='name') }}"
            image: "{{ smoke_test_image | default(omit) }}"
            amd_image: "{{ smoke_test_amd_image | default(omit) }}"
            node_images: "{{ __upgrade_recipes.smoke_tests }}"
            namespace: "{{ smoke_test_namespace | default(omit) }}"
            wait_timeout: "{{ smoke_test_timeout | default(omit, true) }}"
          register: __upgrade_test
          delegate_to: localhost
          become: false

        - name: The result for each node is shown
          ansible.builtin.debug:
            msg: "{{ __upgrade_results | gpufleet.openshift.table(['name', 'driver', 'reason']) }}"
          failed_when: __upgrade_results | rejectattr('ok') | length > 0
