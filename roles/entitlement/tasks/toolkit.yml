---
- name: The driver can be built without a certificate
  run_once: true
  when:
    - not __entitlement_has_work | bool
    - __entitlement_nodes | length > 0
    - not entitlement_driver_is_prebuilt | default(false, true) | bool
  block:
    - name: It is known whether an entitlement is needed
      gpufleet.openshift.entitlement_info:
        nodes: "{{ __entitlement_nodes }}"
      register: __entitlement_need
      delegate_to: localhost
      become: false

    - name: No entitlement is missing
      ansible.builtin.assert:
        that: not __entitlement_need.missing
        success_msg: "Skipped. {{ __entitlement_need.reason }}"
        fail_msg: >-
          {{ __entitlement_need.reason }} Set entitlement_certificate to the path of an entitlement (a .pem, or the
          Red Hat portal's .zip), or entitlement_driver_is_prebuilt if no driver is built on the nodes.
