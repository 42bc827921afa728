---
- name: The node is one of those named
  ansible.builtin.fail:
    msg: >-
      {{ inventory_hostname }} is not removed: node_remove_nodes must name it
      ({{ __node_remove_named.problem or 'it names ' ~ __node_remove_named.hosts | join(', ') }}).
  when: inventory_hostname not in __node_remove_named.hosts
  tags: always

- name: The inventory and the cluster are the intended ones
  ansible.builtin.import_role:
    name: gpufleet.openshift.preflight
    tasks_from: identity
  tags: always

- name: The VMs can be removed
  ansible.builtin.import_role:
    name: gpufleet.openshift.passthrough_vm
    tasks_from: remove
  vars:
    __passthrough_vm_look_only: true
    __passthrough_vm_delete_disk: "{{ node_remove_delete_disk }}"
  diff: false

- name: The physical machines can be switched off
  ansible.builtin.import_role:
    name: gpufleet.openshift.bare_metal
    tasks_from: preflight_power_off

- name: The reservations can be removed
  ansible.builtin.import_role:
    name: gpufleet.openshift.dhcp_reservations
    tasks_from: preflight
  vars:
    dhcp_reservations_state: absent
  tags: dhcp_reservations

- name: The records can be removed
  ansible.builtin.import_role:
    name: gpufleet.openshift.dns_records
    tasks_from: preflight
  vars:
    dns_records_state: absent
  tags: dns_records
