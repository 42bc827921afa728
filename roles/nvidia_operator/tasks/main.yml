---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: nvidia_operator}
  register: __nvidia_operator_settings
  run_once: true

- name: Refuse cards that nothing shows to be NVIDIA's
  vars:
    __nvidia_operator_assumed: "{{ __nvidia_operator_nodes | selectattr('vendor_is_assumed') }}"
  run_once: true
  delegate_to: localhost
  become: false
  when: not ansible_check_mode and __nvidia_operator_assumed | length > 0
  block:
    - name: Read the labels of the nodes whose vendor is not known
      gpufleet.openshift.__gpu_node_wait:
        nodes: "{{ __nvidia_operator_assumed | community.general.keep_keys(target=['name', 'vendor']) }}"
        state: labelled
        wait_timeout: 0
      register: __nvidia_operator_labels

    - name: Fail for the nodes that show no NVIDIA card
      ansible.builtin.fail:
        msg: >-
          Nothing tells the vendor of the cards in {{ __nvidia_operator_labels.nodes | rejectattr('ok') | map(attribute='name') | join(', ') }}.
          Run the nfd stage first, set gpu_node_vendor, or add the model to gpu_catalogue.
      when: __nvidia_operator_labels.nodes | rejectattr('ok') | length > 0

- name: Resolve the recipes, if their stage has not
  ansible.builtin.include_role: {name: gpufleet.openshift.recipes, tasks_from: resolve}
  when: recipes_result is undefined
  run_once: true

- name: The GPU Operator runs
  ansible.builtin.import_tasks: operator.yml
  vars:
    __nvidia_operator_looking: false
  run_once: true
  delegate_to: localhost
  become: false
  when: __nvidia_operator_nodes | length > 0

- name: Read which nodes the stage gpu_sharing will take on
  gpufleet.openshift._settings: {role: gpu_sharing}
  register: __nvidia_operator_sharing
  run_once: true
  when: __nvidia_operator_sharing_follows | default(false)

- name: The nodes' GPUs are allocatable
  gpufleet.openshift.__gpu_node_wait:
    nodes: "{{ __nvidia_operator_nodes | community.general.keep_keys(target=['name', 'gpu_count', 'vendor']) }}"
    sharing_follows: "{{ __nvidia_operator_shared }}"
    operator_namespace: "{{ __nvidia_operator_install.namespace }}"
    wait_timeout: "{{ nvidia_operator_gpu_timeout }}"
  register: nvidia_operator_result
  run_once: true
  delegate_to: localhost
  become: false
  when: __nvidia_operator_nodes | length > 0

- name: The node offers its GPUs
  ansible.builtin.fail:
    msg: "{{ __nvidia_operator_failure }}"
  when: not ansible_check_mode and __nvidia_operator_failure is truthy
  run_once: "{{ nvidia_operator_result | default({}) | gpufleet.openshift.node_failure is falsy }}"
