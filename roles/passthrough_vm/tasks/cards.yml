---
# The provider's own file with no VMs, so that a run and discover.yml reach its system in the same way.
- name: Read the cards of {{ gpufleet_provider }}
  ansible.builtin.include_tasks:
    file: providers/{{ gpufleet_provider }}.yml
    apply: {delegate_to: localhost, become: false, ignore_errors: true, ignore_unreachable: true}
  vars:
    gpufleet_unrecorded: true
    gpufleet_step: {goal: listed}
    gpufleet_stage: "{{ __passthrough_vm_no_nodes }}"

- name: Keep the answer for the playbook # noqa: var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    gpufleet_cards: "{{ gpufleet_cards | default({}) | combine({gpufleet_provider: __passthrough_vm_result}) }}"
  no_log: true
