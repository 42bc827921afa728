---
- name: Check the guard's settings
  gpufleet.openshift._settings_check:
    tenancy:
      admission: "{{ gpu_tenancy_admission }}"
      exempt_namespaces: "{{ gpufleet_stage.united.gpu_tenancy_exempt_namespaces }}"
      quotas: "{{ gpufleet_stage.united.gpu_tenancy_quotas }}"
      default_quota: "{{ gpu_tenancy_default_quota }}"
