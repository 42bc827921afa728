---
- name: Note the passed tests on the GPU MachineSets
  gpufleet.openshift.gpu_machine_set:
    sets: "{{ gpu_machine_sets | default([], true) }}"
    proofs_only: true
