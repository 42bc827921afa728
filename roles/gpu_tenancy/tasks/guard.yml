---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: gpu_tenancy}
  register: __gpu_tenancy_settings

- name: Refuse an unknown mode or state
  ansible.builtin.fail:
    msg: >-
      gpu_tenancy_mode is audit, protect or enforce, and gpu_tenancy_state is present or absent (which takes the guard off),
      not {{ __gpu_tenancy_mode }} and {{ __gpu_tenancy_state }}.
  when: __gpu_tenancy_mode not in __gpu_tenancy_goals or __gpu_tenancy_state not in ['present', 'absent']

- name: Bring the guard to the wanted state
  gpufleet.openshift.__gpu_tenancy_guard:
    state: "{{ __gpu_tenancy_goal }}"
    nodes: "{{ __gpu_tenancy_nodes }}"
    left_out_nodes: "{{ __gpu_tenancy_settings.left_out }}"
    admission: "{{ gpu_tenancy_admission }}"
    exempt_namespaces: "{{ __gpu_tenancy_settings.united.gpu_tenancy_exempt_namespaces }}"
    agents_namespace: "{{ gpu_agents_namespace | default('') }}"
    taint: "{{ omit if gpu_tenancy_taint in ['', none] else gpu_tenancy_taint }}"
    quotas: "{{ __gpu_tenancy_settings.united.gpu_tenancy_quotas }}"
    default_quota: "{{ gpu_tenancy_default_quota }}"
    profiles: "{{ omit if gpu_tenancy_profiles in ['', none] else gpu_tenancy_profiles }}"
    profile_namespace: "{{ gpu_tenancy_profile_namespace }}"
    disrupt_workloads: "{{ __gpu_tenancy_settings.consent.gpu_tenancy_disrupt_workloads }}"
    restart_drivers: "{{ __gpu_tenancy_settings.consent.gpu_tenancy_restart_drivers }}"
    force_eviction: "{{ __gpu_tenancy_settings.consent.gpu_tenancy_force_eviction }}"
    wait_timeout: "{{ gpu_tenancy_timeout or omit }}"
  register: __gpu_tenancy_guard
  changed_when: __gpu_tenancy_guard is changed and not __gpu_tenancy_looking
