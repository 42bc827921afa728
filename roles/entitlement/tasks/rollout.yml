---
- name: The nodes' entitlement is as wanted
  gpufleet.openshift.__cluster_entitlement:
    # A relative path is meant from where Ansible was started; the module runs in the playbook's folder.
    certificate: "{{ entitlement_certificate | trim | expanduser | realpath if entitlement_certificate else omit }}"
    key: "{{ entitlement_key | trim | expanduser | realpath if entitlement_key else omit }}"
    content: "{{ entitlement_content }}"
    from_cluster: "{{ entitlement_from_cluster | default(false, true) }}"
    pool: "{{ entitlement_pool }}"
    state: "{{ __entitlement_state }}"
    nodes: "{{ __entitlement_nodes }}"
    remove_old: "{{ entitlement_remove_old | default(false, true) }}"
    move_existing_nodes: "{{ __entitlement_settings.consent.entitlement_move_existing_nodes }}"
    consent_name: entitlement_move_existing_nodes
    # Naming a pool, or taking the entitlement off, asks for the reboot of all that have it.
    spare_other_nodes: "{{ __entitlement_state == 'present' and not entitlement_pool | default('', true) | trim }}"
    left_out_nodes: "{{ __entitlement_settings.left_out }}"
    drain_check: "{{ omit if entitlement_drain_check in ['', none] else entitlement_drain_check }}"
    allow: "{{ entitlement_allow | default([], true) }}"
    wait_timeout: "{{ entitlement_timeout | default(omit, true) }}"
  register: entitlement_result
  check_mode: "{{ __entitlement_only_look or ansible_check_mode }}"
  diff: "{{ ansible_diff_mode and not __entitlement_only_look }}"
  changed_when: entitlement_result is changed and not __entitlement_only_look
  run_once: true
  delegate_to: localhost
  become: false
  when: __entitlement_has_work | bool
