---
- name: The first round of calls is made
  ansible.builtin.import_tasks: ovirt_calls.yml
  vars:
    __passthrough_vm_calls: "{{ __passthrough_vm_outcome.calls }}"
    __passthrough_vm_is_second_round: false

# What the first round made now has an id, and a guest that ignored its shutdown is powered off.
- name: What the first round left is done
  when: not __passthrough_vm_outcome.last_round or __passthrough_vm_call_errors | length > 0
  block:
    - name: The VM is planned again
      gpufleet.openshift.__ovirt_gpu_vm_info:
        auth: "{{ __passthrough_vm_ovirt_auth }}"
        vms: ["{{ __passthrough_vm_node.ovirt_vm }}"]
        cluster: "{{ __passthrough_vm_cluster.cluster or omit }}"
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
      register: __passthrough_vm_again

    - name: One more round finishes the VM
      ansible.builtin.fail:
        msg: >-
          {{ __passthrough_vm_node.vm.name }}: {{ __passthrough_vm_again.vms[0].reason or
             'The engine has not done all that it was told. Still to do: ' ~ __passthrough_vm_again.vms[0].actions | join('; ') }}
      when: not (__passthrough_vm_again.vms[0].ok and __passthrough_vm_again.vms[0].last_round)

    - name: The second round of calls is made
      ansible.builtin.include_tasks: ovirt_calls.yml
      vars:
        __passthrough_vm_calls: "{{ __passthrough_vm_again.vms[0].calls }}"
        __passthrough_vm_is_second_round: true
