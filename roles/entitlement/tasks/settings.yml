---
- name: Check the entitlement's certificate
  gpufleet.openshift._settings_check:
    certificate: "{{ __entitlement_certificate or omit }}"
    key: "{{ __entitlement_key or omit }}"
    content: "{{ entitlement_content }}"
    from_cluster: "{{ entitlement_from_cluster | default(false, true) }}"
