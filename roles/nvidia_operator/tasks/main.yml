---
- name: The GPU Operator runs
  ansible.builtin.import_tasks: operator.yml
  vars:
    __nvidia_operator_looking: false
  run_once: true
  delegate_to: localhost
  become: false

- name: The nodes' GPUs are allocatable
  gpufleet.openshift.gpu_node_wait:
    nodes: "{{ query('gpufleet.openshift.node_specs') | community.general.keep_keys(target=['name', 'gpu_count']) }}"
    operator_namespace: "{{ __nvidia_operator_install.namespace }}"
    wait_timeout: "{{ nvidia_operator_gpu_timeout }}"
  register: nvidia_operator_result
  run_once: true
  delegate_to: localhost
  become: false

- name: The node offers its GPUs
  vars:
    __nvidia_operator_node: "{{ lookup('gpufleet.openshift.node_specs', inventory_hostname).name }}"
    __nvidia_operator_own: "{{ nvidia_operator_result.nodes | selectattr('name', 'eq', __nvidia_operator_node) | first }}"
  ansible.builtin.fail:
    msg: "{{ __nvidia_operator_own.reason }}"
  when: not ansible_check_mode and not __nvidia_operator_own.ok
