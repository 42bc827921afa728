---
- name: List the VMs of each other hypervisor
  gpufleet.openshift.__gpu_vms_info:
    uri: "{{ item.uri }}"
  loop: "{{ query('gpufleet.openshift._other_hypervisors', *__passthrough_vm_unlocated, inventory=__passthrough_vm_settings) }}"
  loop_control:
    label: "{{ item.name }}"
  delegate_to: "{{ item.name | default('localhost') }}"
  become: true
  register: __passthrough_vm_search
  failed_when: false
  ignore_unreachable: true
  any_errors_fatal: false # which would take even an ignored one for fatal

- name: Name the hypervisors that could not be searched
  vars:
    __passthrough_vm_silent: "{{ __passthrough_vm_search.results | rejectattr('vms', 'defined') | map(attribute='item.name') | list }}"
  ansible.builtin.debug:
    msg: "It is unknown whether {{ __passthrough_vm_silent | join(', ') }} has a VM of these nodes: its VMs could not be listed."
  when: __passthrough_vm_silent | length > 0

- name: Keep the result for the rest of the run # noqa: run-once[task]
  ansible.builtin.set_fact:
    __passthrough_vm_searched: "{{ __passthrough_vm_searched | default([]) + __passthrough_vm_unlocated | map(attribute='host') | list }}"
    __passthrough_vm_misplaced: "{{ __passthrough_vm_misplaced | combine(__passthrough_vm_search.results | gpufleet.openshift._misplaced_vms) }}"
  run_once: true
