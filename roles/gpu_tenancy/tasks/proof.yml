---
- name: Prove the guard on the nodes
  gpufleet.openshift._gpu_tenancy_test:
    nodes: "{{ gpufleet_stage.names if __gpu_tenancy_goal == 'extended' else [] }}"
    # Nodes outside the inventory are tested only where the run has changed something on them.
    among_nodes: "{{ [] if __gpu_tenancy_goal == 'present' or __gpu_tenancy_guard.previous_settings else gpufleet_stage.names }}"
    skip_nodes: "{{ gpufleet_stage.other_names }}"
    roll_back_to: "{{ __gpu_tenancy_guard.previous_settings }}"
    image: "{{ gpu_tenancy_image or smoke_test_image | default('') }}"
    node_images: "{{ recipes_result.smoke_tests | default([]) }}"
    reuse_proof: "{{ not gpu_tenancy_force_test | default(false, true) | bool }}"
    wait_timeout: "{{ gpu_tenancy_timeout or omit }}"
  register: gpu_tenancy_result
  when: __gpu_tenancy_guard.enforced and (__gpu_tenancy_goal != 'extended' or gpufleet_stage.names | length > 0)

- name: Find the pods that could use GPUs without a request
  gpufleet.openshift.gpu_tenancy_info:
    shared_namespaces: "{{ gpufleet_stage.united.gpu_tenancy_shared_namespaces }}"
  register: gpu_tenancy_audit
