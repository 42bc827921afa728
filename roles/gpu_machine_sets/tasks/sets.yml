---
- name: Create, resize or delete the GPU MachineSets
  gpufleet.openshift.gpu_machine_set:
    sets: "{{ __gpu_machine_sets_list }}"
    prove: "{{ gpufleet_stage.test_follows }}"
    discard_data: "{{ gpu_machine_sets_discard_data }}"
    # The guard's other modes leave the taints as they are.
    expect_taint: >-
      {{ false if __gpu_machine_sets_unguards else __gpu_machine_sets_taints if __gpu_machine_sets_enforces else omit }}
    wait_timeout: "{{ gpu_machine_sets_timeout | default(omit, true) }}"
