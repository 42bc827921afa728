---
- name: "{{ 'The drains are forecast' if __node_remove_look_only else 'The nodes are drained' }}" # noqa: run-once[task]
  gpufleet.openshift.__node_drain:
    nodes: "{{ __node_remove_nodes }}"
    purpose: removal
    drain_check: "{{ __node_remove_settings.consent.node_remove_drain_check }}"
    allow_not_ready: "{{ __node_remove_settings.consent.node_remove_allow_not_ready }}"
    discard_data: "{{ __node_remove_settings.consent.node_remove_discard_data }}"
    wait_timeout: "{{ node_remove_drain_timeout | default(omit, true) }}"
  register: node_remove_drain_result
  check_mode: "{{ ansible_check_mode or __node_remove_look_only }}"
  changed_when: node_remove_drain_result is changed and not __node_remove_look_only
  run_once: true
  delegate_to: localhost
  become: false

- name: What the removal costs is shown
  ansible.builtin.debug:
    msg: "{{ __node_remove_drain.costs }}"
  when: __node_remove_drain.costs | length > 0

- name: The node's drain ends
  ansible.builtin.fail:
    msg: "{{ __node_remove_drain.reason }}"
  when: not __node_remove_drain.ok
