---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: gpu_sharing}
  register: __gpu_sharing_settings
  run_once: true

- name: Resolve the recipes, if their stage has not
  ansible.builtin.include_role: {name: gpufleet.openshift.recipes, tasks_from: resolve}
  when: recipes_result is undefined
  run_once: true

- name: The nodes' GPUs are shared as wanted
  gpufleet.openshift.__nvidia_sharing:
    nodes: "{{ __gpu_sharing_nodes }}"
    disrupt_workloads: "{{ __gpu_sharing_settings.consent.gpu_sharing_disrupt_workloads }}"
    force_eviction: "{{ __gpu_sharing_settings.consent.gpu_sharing_force_eviction }}"
    left_out_nodes: "{{ __gpu_sharing_settings.left_out }}"
    planned_policy: "{{ recipes_result.nvidia.spec | default(nvidia_operator_cluster_policy | default({})) }}"
    wait_timeout: "{{ gpu_sharing_timeout | default(omit, true) }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  register: gpu_sharing_result
  changed_when: gpu_sharing_result is changed and not __gpu_sharing_looking | default(false)
  run_once: true
  delegate_to: localhost
  become: false
  when: __gpu_sharing_nodes | length > 0

- name: The node offers its shares
  ansible.builtin.fail:
    msg: "{{ __gpu_sharing_failure }}"
  when: __gpu_sharing_failure is truthy
  run_once: "{{ gpu_sharing_result | default({}) | gpufleet.openshift.node_failure is falsy }}"
