---
- name: "{{ __passthrough_vm_actions[gpufleet_step.goal] }}"
  module_defaults:
    gpufleet.openshift._kubevirt_vms: "{{ passthrough_vm_kubevirt_connection | gpufleet.openshift._from_text or {} }}"
  gpufleet.openshift._kubevirt_vms:
    vms: "{{ gpufleet_stage.vms }}"
    cluster: "{{ gpufleet_stage.cluster or omit }}"
    ignition: "{{ __passthrough_vm_boot.ignition if __passthrough_vm_boots else omit }}"
    cluster_images: "{{ gpufleet_stage.cluster_images }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
    host_domain: "{{ passthrough_vm_kubevirt_cluster_domain | default(omit, true) }}"
    host_id: "{{ passthrough_vm_kubevirt_cluster_id | default(omit, true) }}"
    namespace: "{{ passthrough_vm_kubevirt_namespace | default('', true) | trim or 'gpufleet-vms' }}"
    network: "{{ passthrough_vm_kubevirt_network | default(omit, true) }}"
    storage_class: "{{ passthrough_vm_kubevirt_storage_class | default(omit, true) }}"
    image: "{{ passthrough_vm_kubevirt_image | default(omit, true) }}"
    tolerations: "{{ passthrough_vm_kubevirt_tolerations | gpufleet.openshift._from_text or omit }}"
    wait_timeout: "{{ passthrough_vm_kubevirt_timeout | default(omit, true) }}"
  run_once: false
  delegate_to: "{{ gpufleet_stage.server }}"
  register: __passthrough_vm_result
