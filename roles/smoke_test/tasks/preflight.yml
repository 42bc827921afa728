---
- name: It is known which nodes would be tested
  gpufleet.openshift.gpu_smoke_test:
    nodes: "{{ query('gpufleet.openshift.node_specs') | map(attribute='name') }}"
    reuse_proof: "{{ not smoke_test_force | bool }}"
  register: smoke_test_result
  check_mode: true
  run_once: true
  delegate_to: localhost
  become: false
