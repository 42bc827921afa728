---
# The next task refuses only the VMs for which a failure here matters.
- name: Read where the cloud controller looks for VMs
  gpufleet.openshift._vsphere_cloud_info:
  vars: {gpufleet_unrecorded: true}
  register: __passthrough_vm_cloud
  failed_when: false
  when: __passthrough_vm_boots and gpufleet_stage.platform.type | default('') == 'VSphere'
  run_once: false
  delegate_to: "{{ gpufleet_stage.server }}"

- name: "{{ __passthrough_vm_actions[gpufleet_step.goal] }}"
  gpufleet.openshift._vsphere_vms:
    connection: "{{ passthrough_vm_vsphere_connection | gpufleet.openshift._from_text or {} }}"
    vms: "{{ gpufleet_stage.vms }}"
    cluster: "{{ gpufleet_stage.cluster or omit }}"
    cloud_controller: "{{ omit if __passthrough_vm_cloud is skipped else __passthrough_vm_cloud }}"
    cluster_images: "{{ gpufleet_stage.cluster_images }}"
    ignition: "{{ __passthrough_vm_boot.ignition if __passthrough_vm_boots else omit }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
    task_timeout: "{{ passthrough_vm_vsphere_timeout | default(omit, true) }}"
  register: __passthrough_vm_result
  run_once: false
  delegate_to: "{{ gpufleet_stage.server }}"
