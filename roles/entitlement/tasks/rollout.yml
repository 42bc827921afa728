---
- name: Roll out the entitlement
  vars:
    __entitlement_state: "{{ entitlement_state | default('present', true) | trim | lower }}"
  gpufleet.openshift._cluster_entitlement:
    certificate: "{{ __entitlement_certificate or omit }}"
    key: "{{ __entitlement_key or omit }}"
    content: "{{ entitlement_content }}"
    from_cluster: "{{ entitlement_from_cluster | default(false, true) }}"
    pool: "{{ entitlement_pool }}"
    state: "{{ __entitlement_state }}"
    nodes: "{{ gpufleet_stage.names }}"
    remove_old: "{{ entitlement_remove_old | default(false, true) }}"
    move_existing_nodes: "{{ gpufleet_stage.consent.entitlement_move_existing_nodes }}"
    consent_name: entitlement_move_existing_nodes
    # Naming a pool, or taking the entitlement off, asks for the reboot of all that have it.
    spare_other_nodes: "{{ __entitlement_state == 'present' and not entitlement_pool | default('', true) | trim }}"
    left_out_nodes: "{{ gpufleet_stage.left_out }}"
    drain_check: "{{ omit if entitlement_drain_check in ['', none] else entitlement_drain_check }}"
    allow: "{{ entitlement_allow | default([], true) }}"
    wait_timeout: "{{ entitlement_timeout | default(omit, true) }}"
  register: entitlement_result
