---
- name: Check that the driver can be built without a certificate
  gpufleet.openshift.entitlement_info:
    nodes: "{{ gpufleet_stage.names }}"
