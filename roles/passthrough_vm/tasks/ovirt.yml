---
- name: The engine is dealt with
  delegate_to: "{{ passthrough_vm_ovirt_delegate | default('localhost', true) }}"
  become: false
  block:
    - name: Each oVirt host's VMs are planned, with their cards
      gpufleet.openshift.__ovirt_gpu_vm_info:
        auth: "{{ __passthrough_vm_ovirt_auth }}"
        vms: "{{ __passthrough_vm_neighbours | map(attribute='ovirt_vm') | list }}"
        cluster: "{{ __passthrough_vm_cluster.cluster or omit }}"
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
      when: inventory_hostname == __passthrough_vm_caller
      register: __passthrough_vm_called
      # The caller must not fail alone for what concerns all the nodes of its host.
      failed_when: false
      ignore_unreachable: true

    - name: Nothing stands in the way of the node's oVirt VM
      ansible.builtin.fail:
        msg: "{{ __passthrough_vm_failure }}"
      when: __passthrough_vm_answer.vms is undefined or not __passthrough_vm_outcome.ok

    - name: The oVirt VM's steps are shown
      ansible.builtin.debug:
        msg: "{{ __passthrough_vm_outcome.actions }}"
      changed_when: ansible_check_mode
      when: __passthrough_vm_outcome.actions | length > 0 and not __passthrough_vm_look_only

    # Included, so that only those who use oVirt need its collection.
    - name: The oVirt VM's steps are taken
      ansible.builtin.include_tasks: ovirt_rounds.yml
      when: __passthrough_vm_outcome.actions | length > 0 and not (__passthrough_vm_look_only or ansible_check_mode)
