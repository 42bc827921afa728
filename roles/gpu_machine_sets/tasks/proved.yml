---
- name: Note the passed tests on the GPU MachineSets
  gpufleet.openshift.gpu_machine_set:
    sets: "{{ __gpu_machine_sets_list }}"
    proofs_only: true
