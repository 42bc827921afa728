---
- name: Find each node's first broken link
  gpufleet.openshift.gpu_diagnosis_info:
    nodes: "{{ gpufleet_stage.names }}"
    source: "{{ __diagnosis_source }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  register: diagnosis_result

- name: Write the support bundle
  gpufleet.openshift._gpu_support_bundle:
    dest: "{{ diagnosis_bundle | trim | expanduser | realpath }}"
    nodes: "{{ gpufleet_stage.names }}"
    source: "{{ __diagnosis_source }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  when: diagnosis_bundle | default('', true) | trim | length > 0
