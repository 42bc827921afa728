---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: nvidia_operator}
  register: __nvidia_operator_settings
  run_once: true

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

- name: The nodes' GPUs are allocatable
  gpufleet.openshift.gpu_node_wait:
    nodes: "{{ __nvidia_operator_nodes | community.general.keep_keys(target=['name', 'gpu_count', 'vendor']) }}"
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
