---
- name: Find the pods that could use GPUs without a request
  gpufleet.openshift.gpu_tenancy_info:
    shared_namespaces: "{{ gpu_tenancy_shared_namespaces | default(omit) }}"
  register: gpu_tenancy_audit # noqa: var-naming[no-role-prefix]

- name: Prove the guard, if there is one
  gpufleet.openshift._gpu_tenancy_test:
    nodes: "{{ gpufleet_stage.names }}"
    image: "{{ gpu_tenancy_image | default('') or smoke_test_image | default('') }}"
    node_images: "{{ recipes_result.smoke_tests | default([]) }}"
  register: gpu_tenancy_result # noqa: var-naming[no-role-prefix]
  when: gpufleet_stage.names | length > 0 and (gpu_tenancy_audit.enforced or gpu_tenancy_audit.guarded)
