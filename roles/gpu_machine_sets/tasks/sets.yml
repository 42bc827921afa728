---
- name: Create, resize or delete the GPU MachineSets
  gpufleet.openshift.gpu_machine_set:
    sets: "{{ gpu_machine_sets | default([], true) }}"
    discard_data: "{{ gpu_machine_sets_discard_data }}"
    wait_timeout: "{{ gpu_machine_sets_timeout | default(omit, true) }}"
