---
- name: Check that no entitlement is missing or about to expire
  gpufleet.openshift.entitlement_info:
    nodes: "{{ gpufleet_stage.names }}"
    warn_days: "{{ verify_entitlement_warn_days or omit }}"
