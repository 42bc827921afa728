---
- name: The nodes are known
  ansible.builtin.import_playbook: plays/nodes.yml

- name: The GPU Operator and the drivers have the named versions
  hosts: gpu_nodes
  gather_facts: false
  any_errors_fatal: true
  module_defaults:
    group/gpufleet.openshift.cluster: "{{ gpu_cluster_connection | default({}) }}"
  tasks:
    - name: The cluster is the intended one
      ansible.builtin.import_role:
        name: gpufleet.openshift.preflight
        tasks_from: identity

    - name: The upgrade is planned and done
      ansible.builtin.import_role:
        name: gpufleet.openshift.nvidia_operator
        tasks_from: upgrade

    - name: Every NVIDIA node is proved again
      run_once: true
      when: not ansible_check_mode
      vars:
        __upgrade_results: "{{ nvidia_operator_result.nodes | rejectattr('ok') + __upgrade_test.nodes }}"
      block:
        - name: The recipes' test images are known
          gpufleet.openshift.gpu_recipe_info:
            recipes: "{{ query('gpufleet.openshift.recipe_files', paths=recipes_paths | default([])) }}"
            nodes: "{{ nvidia_operator_result.nodes | community.general.keep_keys(target=['name']) }}"
            catalogue: "{{ gpu_catalogue | default(omit, true) }}"
            installed: true
            check: false
          register: __upgrade_recipes
          delegate_to: localhost
          become: false

        - name: CUDA has been tried on the upgraded nodes
          gpufleet.openshift.gpu_smoke_test:
            nodes: "{{ nvidia_operator_result.nodes | selectattr('ok') | map(attribute='name') }}"
            image: "{{ smoke_test_image | default(omit) }}"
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
