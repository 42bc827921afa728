---
# Empty sets aside every GPU but the boot console.
passthrough_host_gpus: []
passthrough_host_allow_boot_console: false
passthrough_host_kernel_arguments: []
passthrough_host_state: present

passthrough_host_install_packages: false
# Empty gives those of the host's distribution and architecture.
passthrough_host_packages: []

passthrough_host_reboot: false
passthrough_host_reboot_with_running_vms: false
passthrough_host_reboot_timeout: 1800
