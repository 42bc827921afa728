---
- name: Read the settings
  ansible.builtin.import_tasks: settings.yml
  tags: always

- name: The node is one of those named
  ansible.builtin.fail:
    msg: >-
      {{ inventory_hostname }} is not removed: node_remove_nodes must name it
      ({{ __node_remove_named.problem or 'it names ' ~ __node_remove_named.hosts | join(', ') }}).
  when: inventory_hostname not in __node_remove_named.hosts
  tags: always

# Extra variables beat the `vars` below, so the run would add what it says that it removes.
- name: Refuse an extra variable that keeps the records
  vars:
    dhcp_reservations_state: absent
    dns_records_state: absent
  ansible.builtin.fail:
    msg: >-
      A removal sets dns_records_state and dhcp_reservations_state to absent, but an extra variable makes them
      '{{ dns_records_state }}' and '{{ dhcp_reservations_state }}'. Drop it. To keep the entries, add
      `--skip-tags dns_records,dhcp_reservations`.
  when: "[dns_records_state, dhcp_reservations_state] | map('trim') | map('lower') | reject('eq', 'absent') | list | length > 0"
  tags: always

- name: Forget an earlier removal's progress
  ansible.builtin.set_fact:
    __node_remove_machine_is_gone: false
    __node_remove_reservation_is_gone: false
    __node_remove_record_is_gone: false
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
