---
- name: Slice or partition the GPUs
  gpufleet.openshift._nvidia_sharing:
    nodes: "{{ gpufleet_stage.nodes }}"
    disrupt_workloads: "{{ gpufleet_stage.consent.gpu_sharing_disrupt_workloads }}"
    force_eviction: "{{ gpufleet_stage.consent.gpu_sharing_force_eviction }}"
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
    planned_allocation: "{{ nvidia_operator_allocation | default('') }}"
    planned_policy: "{{ recipes_result.nvidia.spec | default(nvidia_operator_cluster_policy | default({})) }}"
    wait_timeout: "{{ gpu_sharing_timeout | default(omit, true) }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  register: gpu_sharing_result
