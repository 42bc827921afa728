---
- name: "{{ __passthrough_vm_actions[gpufleet_step.goal] }}"
  vars:
    __passthrough_vm_host: "{{ gpufleet_stage.server_settings }}"
  gpufleet.openshift.gpu_vms:
    vms: "{{ gpufleet_stage.vms }}"
    cluster: "{{ gpufleet_stage.cluster or omit }}"
    ignition: "{{ __passthrough_vm_boot.ignition if __passthrough_vm_boots else omit }}"
    cluster_images: "{{ gpufleet_stage.cluster_images }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
    uri: "{{ __passthrough_vm_host.uri | default(omit) }}"
    bridge: "{{ __passthrough_vm_host.bridge | default('br0') }}"
    network: "{{ __passthrough_vm_host.network | default(omit) }}"
    storage_dir: "{{ __passthrough_vm_host.storage_dir | default(omit) }}"
    image: "{{ __passthrough_vm_host.image | default(omit) }}"
    image_sha256: "{{ __passthrough_vm_host.image_sha256 | default(omit) }}"
    image_validate_certs: "{{ __passthrough_vm_host.image_validate_certs | default(omit) }}"
    autostart: "{{ __passthrough_vm_host.autostart | default(omit) }}"
    allow_boot_console: "{{ __passthrough_vm_host.allow_boot_console | default(omit) }}"
    sysfs_root: "{{ __passthrough_vm_host.sysfs_root | default(omit) }}"
  environment: "{{ __passthrough_vm_host.environment | default({}) }}"
  run_once: false
  delegate_to: "{{ gpufleet_stage.server }}"
  become: true
