---
# Numbers and booleans are raw so that a survey may leave them empty; gpu_vms checks them.
argument_specs:
  main:
    short_description: Run each GPU node as a libvirt or oVirt VM with its cards passed through
    description: See the README of the role passthrough_vm.
    options: &options
      passthrough_vm_cpus:
        description:
          - The node's virtual CPUs. Empty gives a new VM 8 and leaves an existing one as it is.
          - "Scope: node."
        type: raw
      passthrough_vm_memory_mib:
        description:
          - The node's memory. Empty gives a new VM 32768 and leaves an existing one as it is.
          - "Scope: node."
        type: raw
      passthrough_vm_disk_gib:
        description:
          - The size of a new disk. Empty gives 120.
          - "Scope: node."
        type: raw
      passthrough_vm_boot_kept_disk:
        description:
          - Consent to boot a kept disk that has no record, or that last ran another release of this cluster.
          - "Scope: node."
        type: raw
        default: false
      passthrough_vm_uri:
        description:
          - The libvirt connection, as seen on the hypervisor.
          - "Scope: server."
        type: str
        default: qemu:///system
      passthrough_vm_bridge:
        description:
          - The hypervisor's bridge on the cluster's machine network.
          - "Scope: server."
        type: str
        default: br0
      passthrough_vm_network:
        description:
          - A libvirt network to use in place of the bridge.
          - "Scope: server."
        type: str
      passthrough_vm_storage_dir:
        description:
          - The hypervisor's folder of disks, Ignition files and boot images.
          - "Scope: server."
        type: str
        default: /var/lib/libvirt/images/gpufleet
      passthrough_vm_image:
        description:
          - A URL, or a path on the hypervisor, to take the boot image from in place of the cluster's URL.
          - "Scope: server."
        type: str
      passthrough_vm_image_sha256:
        description:
          - The checksum of that image, if it is not the one that the cluster names.
          - "Scope: server."
        type: str
      passthrough_vm_image_validate_certs:
        description:
          - Whether the image server's certificate is checked.
          - "Scope: server."
        type: raw
        default: true
      passthrough_vm_autostart:
        description:
          - Whether the VMs start with the hypervisor.
          - "Scope: server."
        type: raw
        default: true
      passthrough_vm_allow_boot_console:
        description:
          - Whether the card that the hypervisor booted on may be taken.
          - "Scope: server."
        type: raw
        default: false
      passthrough_vm_sysfs_root:
        description:
          - Where the hypervisor's sysfs is mounted.
          - "Scope: server."
        type: str
        default: /sys
      passthrough_vm_environment:
        description:
          - Environment variables on the hypervisor, such as https_proxy for the download. No credentials.
          - "Scope: server."
        type: raw
        default: {}
      passthrough_vm_ignition_secret:
        description:
          - A Secret in openshift-machine-api to take the Ignition from in place of the workers'.
          - "Scope: cluster."
        type: str
      passthrough_vm_apply_drift:
        description:
          - Consent to drain a node and restart its VM, where the running VM differs from the inventory.
          - "Scope: node."
        type: raw
        default: false
      passthrough_vm_drain_timeout:
        description:
          - Seconds for that drain, and again for the node to come back.
          - "Scope: node."
        type: raw
        default: 900
      passthrough_vm_ovirt_auth:
        description:
          - The connection to the engine, as ovirt.ovirt's modules take it. Empty uses the OVIRT_* variables.
          - "Scope: server."
        type: raw
        default: {}
        no_log: true
      passthrough_vm_ovirt_delegate:
        description:
          - The inventory host that has oVirt's SDK and reaches the engine.
          - "Scope: server."
        type: str
        default: localhost
      passthrough_vm_ovirt_template:
        description:
          - The template whose only disk is RHCOS's openstack image.
          - "Scope: node."
        type: str
        default: rhcos
      passthrough_vm_ovirt_vnic_profile:
        description:
          - The vNIC profile of the cluster's machine network, unless the template has a network card.
          - "Scope: node."
        type: str
        default: ovirtmgmt
      passthrough_vm_ovirt_storage_domain:
        description:
          - Where the disk goes, if not beside the template's.
          - "Scope: node."
        type: str
      passthrough_vm_kubevirt_connection:
        description:
          - The connection to the host cluster, with the keys of gpu_cluster_connection. No K8S_AUTH_* variable applies.
          - "Scope: server."
        type: raw
        default: {}
        no_log: true
      passthrough_vm_kubevirt_cluster_domain:
        description:
          - The host cluster's domain. It or the id must be given, and another cluster is refused.
          - "Scope: server."
        type: str
      passthrough_vm_kubevirt_cluster_id:
        description:
          - The host cluster's id.
          - "Scope: server."
        type: str
      passthrough_vm_kubevirt_namespace:
        description:
          - The host cluster's namespace for the VMs, their disks and their Ignition.
          - "Scope: server."
        type: str
        default: gpufleet-vms
      passthrough_vm_kubevirt_network:
        description:
          - The NetworkAttachmentDefinition of the cluster's machine network, as name or namespace/name.
          - "Scope: server."
        type: str
      passthrough_vm_kubevirt_storage_class:
        description:
          - The storage class of new disks, if not the host cluster's default.
          - "Scope: server."
        type: str
      passthrough_vm_kubevirt_image:
        description:
          - A container image of RHCOS for KubeVirt, in place of the one that the cluster names.
          - "Scope: server."
        type: str
      passthrough_vm_kubevirt_tolerations:
        description:
          - Tolerations for the hosts' taints, as in a pod.
          - "Scope: server."
        type: list
        elements: dict
        default: []
      passthrough_vm_kubevirt_timeout:
        description:
          - Seconds for the disks to be imported and the VMs to start.
          - "Scope: server."
        type: int
        default: 1800
      passthrough_vm_vsphere_connection:
        description:
          - The connection to vCenter, in the options of vmware.vmware and ca_file. Empty uses the VMWARE_* variables.
          - "Scope: server."
        type: raw
        default: {}
        no_log: true
      passthrough_vm_vsphere_timeout:
        description:
          - Seconds to wait for one of vCenter's tasks, such as a clone.
          - "Scope: server."
        type: raw
        default: 1800
      passthrough_vm_vsphere_template:
        description:
          - The name or path of the template made from RHCOS's OVA.
          - "Scope: node."
        type: str
        default: rhcos
      passthrough_vm_vsphere_network:
        description:
          - The port group of the cluster's machine network, if not the template's.
          - "Scope: node."
        type: str
      passthrough_vm_vsphere_datastore:
        description:
          - Where the disk goes, if not beside the template's.
          - "Scope: node."
        type: str
      passthrough_vm_vsphere_folder:
        description:
          - The folder of a new VM, if not the template's.
          - "Scope: node."
        type: str
      passthrough_vm_vsphere_resource_pool:
        description:
          - The resource pool of a new VM, if not the top one of its host.
          - "Scope: node."
        type: str
      passthrough_vm_vsphere_passthrough:
        description:
          - Either directpath or dynamic. Empty gives a new VM the first, and leaves an existing one as it is.
          - "Scope: node."
        type: str
  preflight:
    short_description: Check that the VMs can be made, and change nothing
    description: See the README of the role passthrough_vm.
    options: *options
