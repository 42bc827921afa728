---
- name: Set the cards aside for VMs, and see whether a reboot is due
  gpufleet.openshift._gpu_passthrough:
    gpus: "{{ passthrough_host_gpus }}"
    allow_boot_console: "{{ __passthrough_host_switches.allow_boot_console | bool }}"
    kernel_arguments: "{{ [passthrough_host_kernel_arguments] | flatten | select | list }}"
    state: "{{ passthrough_host_state | default('present', true) | trim | lower }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  become: true
  register: passthrough_host_result
