---
- name: Create, change or remove the VM in oVirt
  run_once: false
  delegate_to: "{{ passthrough_vm_ovirt_delegate | default('localhost', true) }}"
  block:
    - name: Plan the VMs of the node's oVirt host
      gpufleet.openshift._ovirt_gpu_vm_info:
        auth: "{{ __passthrough_vm_ovirt_auth }}"
        vms: "{{ gpufleet_stage.vms }}"
        cluster: "{{ gpufleet_stage.cluster or omit }}"
        catalogue: "{{ gpu_catalogue | default(omit, true) }}"
      register: __passthrough_vm_result

    - name: Make the planned calls
      ansible.builtin.include_tasks: ovirt_rounds.yml
      when: not gpufleet_stage.predicts and __passthrough_vm_outcome.actions | length > 0
  rescue:
    - name: Record the failure
      gpufleet.openshift._settle: {result: "{{ ansible_failed_result }}"}
