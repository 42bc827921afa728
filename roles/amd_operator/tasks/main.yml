---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: amd_operator}
  register: __amd_operator_settings
  run_once: true

- name: Resolve the recipes, if their stage has not
  ansible.builtin.include_role: {name: gpufleet.openshift.recipes, tasks_from: resolve}
  when: recipes_result is undefined
  run_once: true

- name: The AMD GPU Operator runs
  ansible.builtin.import_tasks: operator.yml
  vars:
    __amd_operator_looking: false
  run_once: true
  delegate_to: localhost
  become: false
  when: __amd_operator_nodes | length > 0

- name: The nodes' GPUs are allocatable
  gpufleet.openshift.__gpu_node_wait:
    nodes: "{{ __amd_operator_nodes | community.general.keep_keys(target=['name', 'gpu_count', 'vendor']) }}"
    operator_namespace: "{{ __amd_operator_install.namespace }}"
    wait_timeout: "{{ __amd_operator_timeout }}"
  register: amd_operator_result
  run_once: true
  delegate_to: localhost
  become: false
  when: __amd_operator_nodes | length > 0

- name: Follow the driver change on the nodes that are not in the inventory
  vars:
    __amd_operator_others: "{{ __amd_operator_plan.restarts | difference(__amd_operator_nodes | map(attribute='name')) }}"
  gpufleet.openshift.__gpu_node_wait:
    nodes: "{{ __amd_operator_others | map('community.general.dict_kv', 'name') | map('combine', {'vendor': 'amd'}) }}"
    operator_namespace: "{{ __amd_operator_install.namespace }}"
    wait_timeout: "{{ __amd_operator_timeout }}"
  register: __amd_operator_followed
  failed_when: __amd_operator_followed is failed or __amd_operator_followed.nodes | rejectattr('ok') | length > 0
  run_once: true
  delegate_to: localhost
  become: false
  when: not ansible_check_mode and __amd_operator_nodes | length > 0 and __amd_operator_others | length > 0

- name: The node offers its GPUs
  ansible.builtin.fail:
    msg: "{{ __amd_operator_failure }}"
  when: not ansible_check_mode and __amd_operator_failure is truthy
  run_once: "{{ amd_operator_result | default({}) | gpufleet.openshift.node_failure is falsy }}"
