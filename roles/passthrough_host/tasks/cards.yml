---
- name: "{{ __passthrough_host_goal }}"
  gpufleet.openshift.__gpu_passthrough:
    gpus: "{{ passthrough_host_gpus }}"
    allow_boot_console: "{{ __passthrough_host_switches.allow_boot_console | bool }}"
    kernel_arguments: "{{ [passthrough_host_kernel_arguments] | flatten | select | list }}"
    state: "{{ passthrough_host_state | default('present', true) | trim | lower }}"
    catalogue: "{{ gpu_catalogue | default(omit, true) }}"
  become: true
  check_mode: "{{ __passthrough_host_look_only | bool or ansible_check_mode }}"
  register: passthrough_host_result
  changed_when: passthrough_host_result is changed and not __passthrough_host_look_only | bool
