---
- name: Make the first round of calls
  ansible.builtin.import_tasks: ovirt_calls.yml
  vars:
    __passthrough_vm_calls: "{{ __passthrough_vm_outcome.calls }}"
    __passthrough_vm_is_second_round: false

# What the first round made now has an id, and a guest that ignored its shutdown is powered off.
- name: Finish what the first round left
  when: not __passthrough_vm_outcome.last_round or __passthrough_vm_call_errors | length > 0
  block:
    - name: Plan the VM again
      vars: {gpufleet_unrecorded: true}
      gpufleet.openshift._ovirt_gpu_vm_info:
        auth: "{{ __passthrough_vm_ovirt_auth }}"
        vms: "{{ gpufleet_stage.vms | selectattr('name', 'eq', gpufleet_stage.nodes[0].fqdn) | list }}"
        cluster: "{{ gpufleet_stage.cluster or omit }}"
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
      register: __passthrough_vm_again

    - name: Fail unless one more round finishes the VM
      ansible.builtin.fail:
        msg: >-
          {{ __passthrough_vm_again.vms[0].reason or
             'The engine has not done all that it was told. Still to do: ' ~ __passthrough_vm_again.vms[0].actions | join('; ') }}
      when: not (__passthrough_vm_again.vms[0].ok and __passthrough_vm_again.vms[0].last_round)

    - name: Make the second round of calls
      ansible.builtin.include_tasks: ovirt_calls.yml
      vars:
        __passthrough_vm_calls: "{{ __passthrough_vm_again.vms[0].calls }}"
        __passthrough_vm_is_second_round: true
