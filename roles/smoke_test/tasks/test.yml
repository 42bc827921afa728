---
- name: Run CUDA or ROCm on each node
  gpufleet.openshift.gpu_smoke_test:
    nodes: "{{ __smoke_test_nodes | default(gpufleet_stage.names) }}"
    image: "{{ smoke_test_image }}"
    amd_image: "{{ smoke_test_amd_image }}"
    node_images: "{{ recipes_result.smoke_tests | default([]) }}"
    namespace: "{{ smoke_test_namespace }}"
    reuse_proof: "{{ gpufleet_stage.goal not in ['again', 'cordoned'] and not smoke_test_force | bool }}"
    tolerate_cordon: "{{ gpufleet_stage.goal == 'cordoned' }}"
    wait_timeout: "{{ smoke_test_timeout }}"
  register: smoke_test_result
