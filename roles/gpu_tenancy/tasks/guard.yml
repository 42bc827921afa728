---
- name: The mode and the state are known ones
  ansible.builtin.fail:
    msg: >-
      gpu_tenancy_mode is audit or enforce, and gpu_tenancy_state is present or absent (which takes the guard off),
      not {{ __gpu_tenancy_mode }} and {{ __gpu_tenancy_state }}.
  when: __gpu_tenancy_mode not in ['audit', 'enforce'] or __gpu_tenancy_state not in ['present', 'absent']

- name: The guard is as wanted
  gpufleet.openshift.gpu_tenancy_guard:
    state: "{{ __gpu_tenancy_goal }}"
    nodes: "{{ __gpu_tenancy_nodes }}"
    admission: "{{ gpu_tenancy_admission }}"
    exempt_namespaces: "{{ __gpu_tenancy_exempt }}"
    taint: "{{ omit if gpu_tenancy_taint in ['', none] else gpu_tenancy_taint }}"
    quotas: "{{ gpu_tenancy_quotas or omit }}"
    default_quota: "{{ gpu_tenancy_default_quota }}"
    profiles: "{{ omit if gpu_tenancy_profiles in ['', none] else gpu_tenancy_profiles }}"
    profile_namespace: "{{ gpu_tenancy_profile_namespace }}"
    disrupt_workloads: "{{ gpu_tenancy_disrupt_workloads or omit }}"
    restart_drivers: "{{ gpu_tenancy_restart_drivers or omit }}"
    wait_timeout: "{{ gpu_tenancy_timeout or omit }}"
  register: __gpu_tenancy_guard
  changed_when: __gpu_tenancy_guard is changed and not __gpu_tenancy_looking
