---
# The drain makes its own forecast before it touches a node.
- name: All that follows the drain can be done
  ansible.builtin.import_tasks: look.yml

- name: Only nodes that passed the checks go on
  ansible.builtin.import_tasks: together.yml
  vars:
    __node_remove_next: the drain

- name: The nodes are empty
  ansible.builtin.import_tasks: drain.yml

- name: Only drained nodes go on
  ansible.builtin.import_tasks: together.yml
  vars:
    __node_remove_next: the power-off

# A machine that still ran would register again.
- name: The VMs are off
  ansible.builtin.import_role:
    name: gpufleet.openshift.passthrough_vm
    tasks_from: power_off

- name: The physical machines are off
  ansible.builtin.import_role:
    name: gpufleet.openshift.bare_metal
    tasks_from: power_off

- name: The Nodes are deleted once they are seen to be off # noqa: run-once[task]
  gpufleet.openshift.__node_drain:
    nodes: "{{ __node_remove_nodes }}"
    state: deleted
    wait_timeout: "{{ node_remove_power_off_timeout | default(600, true) }}"
  register: node_remove_deletion_result
  run_once: true
  delegate_to: localhost
  become: false

- name: The Node is gone
  ansible.builtin.fail:
    msg: "{{ __node_remove_name }}: {{ __node_remove_deletion.reason }}"
  when: not __node_remove_deletion.ok

- name: Only deleted nodes go on
  ansible.builtin.import_tasks: together.yml
  vars:
    __node_remove_next: the clean-up

- name: The VMs are gone
  ansible.builtin.import_role:
    name: gpufleet.openshift.passthrough_vm
    tasks_from: remove
  vars:
    __passthrough_vm_delete_disk: "{{ node_remove_delete_disk }}"

- name: Note that the machine is gone
  ansible.builtin.set_fact:
    __node_remove_machine_is_gone: true

- name: Check that the machine is gone, if tags left out its removal
  ansible.builtin.include_tasks:
    file: gone.yml
    apply: {tags: always}
  when: not __node_remove_machine_is_gone
  tags: always

- name: Only nodes without a machine go on
  ansible.builtin.import_tasks: together.yml
  vars:
    __node_remove_next: the records
  tags: always

- name: Remove the reservations
  when: __node_remove_machine_is_gone
  tags: dhcp_reservations
  block:
    - name: Edit the DHCP servers
      ansible.builtin.import_role:
        name: gpufleet.openshift.dhcp_reservations
      vars:
        dhcp_reservations_state: absent

    # Another team's server has only been asked.
    - name: Note that the reservation is gone
      ansible.builtin.set_fact:
        __node_remove_reservation_is_gone: "{{ dhcp_reservations_provider | default('', true) | trim | lower != 'external' }}"

- name: Remove the records
  when: __node_remove_machine_is_gone
  tags: dns_records
  block:
    - name: Edit the DNS servers
      ansible.builtin.import_role:
        name: gpufleet.openshift.dns_records
      vars:
        dns_records_state: absent

    - name: Note that the records are gone
      ansible.builtin.set_fact:
        __node_remove_record_is_gone: true
