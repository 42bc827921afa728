---
- name: The nodes are checked
  run_once: true
  delegate_to: localhost
  become: false
  # One check that cannot be made must not hide the others. The report fails for it.
  ignore_errors: true # noqa: ignore-errors
  block:
    - name: The nodes that show a GPU are known
      gpufleet.openshift.gpu_cluster_info:
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
      register: __verify_found
      ignore_errors: false

    - name: There are nodes to check
      ansible.builtin.fail:
        msg: No node of the cluster shows a GPU, and the inventory names none.
      when: __verify_nodes | length == 0
      ignore_errors: false

    - name: It is known whether each offers all its GPUs
      gpufleet.openshift.__gpu_node_wait:
        nodes: "{{ __verify_nodes | community.general.keep_keys(target=['name', 'gpu_count', 'vendor']) }}"
        wait_timeout: 0
      register: verify_count_result

    - name: It is known whether each meets its recipe
      gpufleet.openshift.__gpu_recipe_info:
        recipes: "{{ query('gpufleet.openshift.recipe_files', paths=recipes_paths | default([])) }}"
        nodes: "{{ __verify_nodes }}"
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
        installed: true
        check: "{{ omit if recipes_check | default('') in ['', none] else recipes_check }}"
      register: recipes_result # noqa: var-naming[no-role-prefix]

    - name: The GPUs have been tried
      gpufleet.openshift.gpu_smoke_test:
        nodes: "{{ __verify_names }}"
        image: "{{ smoke_test_image | default(omit) }}"
        amd_image: "{{ smoke_test_amd_image | default(omit) }}"
        node_images: "{{ recipes_result.smoke_tests | default([]) }}"
        namespace: "{{ smoke_test_namespace | default(omit) }}"
        wait_timeout: "{{ smoke_test_timeout | default(omit, true) }}"
      register: smoke_test_result # noqa: var-naming[no-role-prefix]

    - name: It is known who could use GPUs without a request
      gpufleet.openshift.gpu_tenancy_info:
        shared_namespaces: "{{ gpu_tenancy_shared_namespaces | default(omit) }}"
      register: gpu_tenancy_audit # noqa: var-naming[no-role-prefix]

    - name: The guard has been tried, if there is one
      gpufleet.openshift.__gpu_tenancy_test:
        nodes: "{{ __verify_nvidia }}"
        image: "{{ gpu_tenancy_image | default('') or smoke_test_image | default('') }}"
        node_images: "{{ recipes_result.smoke_tests | default([]) }}"
      register: gpu_tenancy_result # noqa: var-naming[no-role-prefix]
      when: __verify_nvidia | length > 0 and (gpu_tenancy_audit.enforced | default(false) or gpu_tenancy_audit.guarded | default(false))

    - name: It is known when an entitlement that is needed expires
      gpufleet.openshift.entitlement_info:
        nodes: "{{ __verify_nvidia }}"
        warn_days: "{{ verify_entitlement_warn_days or omit }}"
      register: verify_entitlement_result
      when: __verify_nvidia | length > 0 and not entitlement_driver_is_prebuilt | default(false, true) | bool
