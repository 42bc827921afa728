---
# Types are raw so that a survey may leave them empty; the role and its module check them.
argument_specs:
  main:
    short_description: Bind a hypervisor's GPUs to vfio-pci by address, across reboots
    description: See the README of the role passthrough_host.
    options: &options
      passthrough_host_gpus:
        description:
          - A list of PCI addresses, or C(model) and C(count). Empty means every GPU but the boot console.
          - "Scope: server."
        type: raw
      passthrough_host_allow_boot_console:
        description:
          - Whether the card that the host booted its console on may be taken.
          - "Scope: server."
        type: raw
        default: false
      passthrough_host_kernel_arguments:
        description:
          - Kernel arguments to add besides those of the IOMMU.
          - "Scope: server."
        type: raw
      passthrough_host_state:
        description:
          - V(absent) gives all cards back to the host at its next boot.
          - "Scope: server."
        type: raw
        default: present
      passthrough_host_install_packages:
        description:
          - Whether to install libvirt, QEMU and the UEFI firmware.
          - "Scope: server."
        type: raw
        default: false
      passthrough_host_packages:
        description:
          - The packages to install in place of the usual ones.
          - "Scope: server."
        type: raw
      passthrough_host_reboot:
        description:
          - Consent to reboot a hypervisor that needs it and runs no VM.
          - "Scope: server."
        type: raw
        default: false
      passthrough_host_reboot_with_running_vms:
        description:
          - Together with O(passthrough_host_reboot), consent to that even while it runs VMs.
          - "Scope: server."
        type: raw
        default: false
      passthrough_host_reboot_timeout:
        description:
          - Seconds that a hypervisor may take to come back.
          - "Scope: server."
        type: raw
        default: 1800
  prepare:
    short_description: Do all but the reboot
    description: See the README of the role passthrough_host.
    options: *options
  reboot:
    short_description: After prepare, reboot where that is needed and consented to
    description: See the README of the role passthrough_host.
    options: *options
  preflight:
    short_description: Check that the cards can be set aside, and change nothing
    description: See the README of the role passthrough_host.
    options: *options
