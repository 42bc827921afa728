---
- name: Protect GPUs from pods that request none
  gpufleet.openshift._gpu_tenancy_guard:
    state: "{{ __gpu_tenancy_goal }}"
    nodes: "{{ gpufleet_stage.names }}"
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
    admission: "{{ gpu_tenancy_admission }}"
    exempt_namespaces: "{{ gpufleet_stage.united.gpu_tenancy_exempt_namespaces }}"
    agents_namespace: "{{ gpu_agents_namespace | default('') }}"
    allocation:
      nvidia: "{{ nvidia_operator_allocation | default('') }}"
      amd: "{{ amd_operator_allocation | default('') }}"
    taint: "{{ omit if gpu_tenancy_taint in ['', none] else gpu_tenancy_taint }}"
    quotas: "{{ gpufleet_stage.united.gpu_tenancy_quotas }}"
    default_quota: "{{ gpu_tenancy_default_quota }}"
    profiles: "{{ omit if gpu_tenancy_profiles in ['', none] else gpu_tenancy_profiles }}"
    profile_namespace: "{{ gpu_tenancy_profile_namespace }}"
    disrupt_workloads: "{{ gpufleet_stage.consent.gpu_tenancy_disrupt_workloads }}"
    restart_drivers: "{{ gpufleet_stage.consent.gpu_tenancy_restart_drivers }}"
    force_eviction: "{{ gpufleet_stage.consent.gpu_tenancy_force_eviction }}"
    wait_timeout: "{{ gpu_tenancy_timeout or omit }}"
  register: __gpu_tenancy_guard
