---
__passthrough_host_switches:
  allow_boot_console: "{{ passthrough_host_allow_boot_console | default('no', true) | trim | lower or 'no' }}"
  install_packages: "{{ passthrough_host_install_packages | default('no', true) | trim | lower or 'no' }}"
  reboot: "{{ passthrough_host_reboot | default('no', true) | trim | lower or 'no' }}"
  reboot_with_running_vms: "{{ passthrough_host_reboot_with_running_vms | default('no', true) | trim | lower or 'no' }}"
__passthrough_host_timeout: "{{ passthrough_host_reboot_timeout | default(1800, true) | string | trim }}"

__passthrough_host_usual_packages:
  RedHat x86_64: [libvirt, libvirt-client, qemu-kvm, qemu-img, edk2-ovmf]
  RedHat aarch64: [libvirt, libvirt-client, qemu-kvm, qemu-img, edk2-aarch64]
  Debian x86_64: [libvirt-daemon-system, libvirt-clients, qemu-system-x86, qemu-utils, ovmf]
  Debian aarch64: [libvirt-daemon-system, libvirt-clients, qemu-system-arm, qemu-utils, qemu-efi-aarch64]
__passthrough_host_platform: "{{ ansible_facts.os_family }} {{ ansible_facts.architecture }}"
__passthrough_host_packages: >-
  {{ [passthrough_host_packages] | flatten | select | join(' ') | replace(',', ' ') | split
     or __passthrough_host_usual_packages[__passthrough_host_platform] | default([]) }}
