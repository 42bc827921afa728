---
- name: Read the nodes' settings
  gpufleet.openshift._settings: {role: entitlement}
  register: __entitlement_settings
  run_once: true

- name: Without a certificate, the Driver Toolkit serves
  ansible.builtin.import_tasks: toolkit.yml
  when: __entitlement_was_checked is not defined

- name: With a certificate, the nodes have it
  vars:
    __entitlement_only_look: false
  ansible.builtin.import_tasks: rollout.yml

- name: The reboots are listed
  ansible.builtin.debug:
    msg:
      reboots: "{{ entitlement_result.rebooted }}"
      superseded: "{{ entitlement_result.superseded }}"
  run_once: true
  when: __entitlement_has_work | bool

- name: The node has the entitlement
  vars:
    __entitlement_node: "{{ lookup('gpufleet.openshift.node_specs', inventory_hostname).name }}"
  ansible.builtin.fail:
    msg: The cluster has no Node {{ __entitlement_node }}. Let it join first, with the role node_join.
  when:
    - not ansible_check_mode and __entitlement_state == 'present'
    - __entitlement_node in entitlement_result.missing_nodes | default([])
  run_once: "{{ entitlement_result.missing_nodes | default([]) | length == 0 }}"
