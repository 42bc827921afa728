---
gpu_tenancy_mode: protect
gpu_tenancy_state: present
gpu_tenancy_disrupt_workloads: false
gpu_tenancy_restart_drivers: false
gpu_tenancy_force_eviction: false
gpu_tenancy_admission: deny
gpu_tenancy_exempt_namespaces: []
gpu_tenancy_taint: true
gpu_tenancy_quotas: []
gpu_tenancy_default_quota: ""
gpu_tenancy_shared_namespaces:
  - rhods-notebooks
gpu_tenancy_profiles: true
gpu_tenancy_profile_namespace: ""
gpu_tenancy_image: ""
gpu_tenancy_force_test: false
gpu_tenancy_timeout: 900
