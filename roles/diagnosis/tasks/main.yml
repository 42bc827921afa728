---
- name: The nodes are diagnosed
  run_once: true
  delegate_to: localhost
  become: false
  block:
    - name: Each node's first broken link is known
      gpufleet.openshift.gpu_diagnosis_info:
        nodes: "{{ __diagnosis_nodes }}"
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
      register: diagnosis_result

    - name: The support bundle is written
      gpufleet.openshift.__gpu_support_bundle:
        dest: "{{ diagnosis_bundle | trim | expanduser | realpath }}"
        nodes: "{{ __diagnosis_nodes }}"
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
      when: diagnosis_bundle | default('', true) | trim | length > 0
