---
# Of each node. Empty gives a new VM 8 CPUs, 32 GiB and 120 GiB, and leaves an existing one as it is.
passthrough_vm_cpus: ""
passthrough_vm_memory_mib: ""
passthrough_vm_disk_gib: ""

# Consent to boot a kept disk that has no record, or that last ran another release.
passthrough_vm_boot_kept_disk: false

# Of each hypervisor. Its own host variables come first.
passthrough_vm_uri: qemu:///system
passthrough_vm_bridge: br0
passthrough_vm_network: ""
passthrough_vm_storage_dir: /var/lib/libvirt/images/gpufleet
passthrough_vm_image: ""
passthrough_vm_image_sha256: ""
passthrough_vm_image_validate_certs: true
passthrough_vm_autostart: true
passthrough_vm_allow_boot_console: false
passthrough_vm_sysfs_root: /sys
passthrough_vm_environment: {}

# Of the cluster.
passthrough_vm_ignition_secret: ""

# Consent to drain a node and restart its VM, where that differs from the inventory.
passthrough_vm_apply_drift: false
passthrough_vm_drain_timeout: 900

# Of the provider ovirt.
passthrough_vm_ovirt_auth: {}
passthrough_vm_ovirt_delegate: localhost
passthrough_vm_ovirt_template: rhcos
passthrough_vm_ovirt_vnic_profile: ovirtmgmt
passthrough_vm_ovirt_storage_domain: ""

# Of the provider kubevirt.
passthrough_vm_kubevirt_connection: {}
passthrough_vm_kubevirt_cluster_domain: ""
passthrough_vm_kubevirt_cluster_id: ""
passthrough_vm_kubevirt_namespace: gpufleet-vms
passthrough_vm_kubevirt_network: ""
passthrough_vm_kubevirt_storage_class: ""
passthrough_vm_kubevirt_image: ""
passthrough_vm_kubevirt_tolerations: []
passthrough_vm_kubevirt_timeout: 1800

# Of the provider vsphere.
passthrough_vm_vsphere_connection: {}
passthrough_vm_vsphere_timeout: 1800
passthrough_vm_vsphere_template: rhcos
passthrough_vm_vsphere_network: ""
passthrough_vm_vsphere_datastore: ""
passthrough_vm_vsphere_folder: ""
passthrough_vm_vsphere_resource_pool: ""
passthrough_vm_vsphere_passthrough: ""
