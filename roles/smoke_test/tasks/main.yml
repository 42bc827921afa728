---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: smoke_test}
  register: __smoke_test_settings
  run_once: true

- name: Resolve the recipes, if their stage has not
  ansible.builtin.include_role: {name: gpufleet.openshift.recipes, tasks_from: resolve}
  when: recipes_result is undefined
  run_once: true

- name: The GPUs have been tried
  gpufleet.openshift.gpu_smoke_test:
    nodes: "{{ __smoke_test_settings.nodes | map(attribute='name') }}"
    image: "{{ smoke_test_image }}"
    amd_image: "{{ smoke_test_amd_image }}"
    node_images: "{{ recipes_result.smoke_tests | default([]) }}"
    namespace: "{{ smoke_test_namespace }}"
    reuse_proof: "{{ not smoke_test_force | bool }}"
    wait_timeout: "{{ smoke_test_timeout }}"
  register: smoke_test_result
  run_once: true
  delegate_to: localhost
  become: false

- name: The test passes on the node
  ansible.builtin.fail:
    msg: "{{ __smoke_test_failure }}"
  when: not ansible_check_mode and __smoke_test_failure is truthy
  run_once: "{{ smoke_test_result | default({}) | gpufleet.openshift.node_failure is falsy }}"
