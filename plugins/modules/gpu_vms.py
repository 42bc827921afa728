#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_vms
short_description: Run VMs with passed-through GPUs on a libvirt hypervisor
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Runs on the hypervisor, once for all its VMs. Picks free cards, makes each disk from the boot image, defines a UEFI
    domain with Secure Boot off and starts it.
  - Never takes a card that another domain holds, even a stopped one, and never touches a domain that it did not make.
  - Never takes a card that is marked bad, by a file in C(/var/lib/gpufleet/bad-gpus). Delete the file to clear it.
  - Where a running VM differs from what is asked, that is reported as drift. It is applied once the VM is off.
  - A VM that fails does not fail the task or stop the others. Look at RV(vms[].ok).
requirements:
  - virsh and qemu-img on the hypervisor, libvirt 7.2 or later
extends_documentation_fragment:
  - gpufleet.openshift.attributes
  - gpufleet.openshift.catalogue
options:
  uri:
    description: The libvirt connection. It must be to the machine that the module runs on.
    type: str
    default: qemu:///system
  vms:
    description: The VMs. With none, the module only reports RV(cards).
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The domain's name.
        type: str
        required: true
      mac:
        description: The MAC of its network card. A new VM needs one.
        type: raw
      gpus:
        description: "C({model: L40S, count: 2}), or a list of PCI addresses. A new VM needs this."
        type: raw
      state:
        description:
          - V(present) is defined and running, V(stopped) is defined and off, and V(absent) is undefined.
          - V(halted) is off if it exists, and otherwise untouched.
          - V(started) switches an existing VM on, and V(restarted) off and on. They apply no drift, but replace a card
            that is marked bad with a free one of its model.
          - V(stopped), V(halted), V(absent) and V(restarted) shut a running VM down. They do not drain its node.
        type: str
        default: present
      cpus:
        description: Virtual CPUs. Without it a new VM gets 8, and an existing one keeps what it has.
        type: raw
      memory_mib:
        description: Memory. Without it a new VM gets 32768, and an existing one keeps what it has.
        type: raw
      disk_gib:
        description: The size of a new disk, 120 unless given and never less than the image.
        type: raw
      delete_disk:
        description: Whether V(absent) also deletes the disk.
        type: bool
        default: false
      boot_kept_disk:
        description: Consent to boot a kept disk that has no record, or one of another release of O(cluster).
        type: bool
        default: false
      warn_of_drift:
        description: Whether drift is also a warning. Turn it off if your next tasks apply the drift.
        type: bool
        default: true
      node:
        description:
          - Its entry from C(_node_presence_info).
          - With it, a VM whose Node runs elsewhere is refused, and a removal records the Node's release with the disk.
        type: dict
      bad_gpus:
        description:
          - With V(restarted), the cards to mark bad and replace. Without a free card the VM is left as it is.
          - An entry with neither address is a card that the guest has lost.
        type: list
        elements: dict
        suboptions:
          address: {description: Its PCI address on the hypervisor. Unlike the next it is safe to repeat., type: raw}
          guest_address: {description: "Its PCI address in the guest, in place of the other.", type: raw}
          serial: {description: "Its serial number, for the mark.", type: str}
          uuid: {description: "Its UUID, for the mark.", type: str}
          evidence: {description: "What is wrong with it, for the mark.", type: str}
      guest_gpus:
        description:
          - The PCI addresses of all GPUs that the guest reports.
          - In a VM with several cards, a guest's address is believed only if the domain's XML explains all of these.
        type: list
        elements: raw
  cluster:
    description:
      - The cluster that the VMs are for, as C(_node_presence_info) returns it.
      - It is recorded with each new disk. A kept disk boots only in the cluster and at the release that it last ran.
    type: dict
    suboptions:
      id: {description: The cluster's id., type: str, required: true}
      version: {description: Its OpenShift release., type: str, required: true}
  bridge:
    description: The host's bridge that the VMs are plugged into.
    type: str
  network:
    description: A libvirt network to use in place of O(bridge). With neither, a new VM is on the network V(default).
    type: str
  cluster_images:
    description:
      - The boot images that the cluster names, as C(_node_boot_info) returns them.
      - Without these and without O(image), a new disk is empty and the VM boots from the network.
    type: list
    elements: dict
    default: []
    suboptions:
      architecture: {description: As C(uname -m) prints it., type: str, required: true}
      location: {description: The URL., type: str, required: true}
      sha256: {description: The checksum of the download., type: str}
      uncompressed_sha256: {description: The checksum of the unpacked image., type: str}
  image:
    description:
      - A URL, or a path on the hypervisor, of a C(qcow2) or C(qcow2.gz) file to use in place of the cluster's.
      - Without O(image_sha256) it must have the checksums in O(cluster_images). A URL needs one or the other.
    type: str
  image_sha256:
    description: The checksum of the image, packed or unpacked.
    type: str
  image_validate_certs:
    description: Whether the image server's certificate is checked. The checksum is in any case.
    type: bool
    default: true
  ignition:
    description: The Ignition config, as JSON text or in base64. It is stored for QEMU's user alone.
    type: raw
  storage_dir:
    description:
      - The folder of disks, Ignition files and boot images.
      - By default C(libvirt/images/gpufleet) in C(/var/lib), or in C(~/.local/share) for other users than root.
    type: path
  autostart:
    description: Whether VMs that are V(present) start with the hypervisor.
    type: bool
    default: true
  allow_boot_console:
    description: Whether the card that the host booted on may be taken. Free it from the host's framebuffer first.
    type: bool
    default: false
  shutdown_timeout:
    description: Seconds that a guest has to shut down before it is powered off.
    type: float
    default: 180
  sysfs_root:
    description: Where sysfs is mounted.
    type: path
    default: /sys
"""

EXAMPLES = r"""
- name: Create two VMs with GPUs
  gpufleet.openshift.gpu_vms:
    bridge: br0
    cluster_images: "{{ boot.images }}"
    ignition: "{{ boot.ignition }}"
    vms:
      - {name: gpu-1.ocp4.example.com, mac: "52:54:00:aa:00:01", gpus: {model: L40S, count: 2}}
      - {name: gpu-2.ocp4.example.com, mac: "52:54:00:aa:00:02", gpus: ["0000:ca:00.0"], memory_mib: 65536}
  register: made
  failed_when: made is failed or made.vms | rejectattr('ok') | length > 0
"""

RETURN = r"""
vms:
  description: One result for each of O(vms), in that order.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The domain's name., type: str}
    ok: {description: Whether the VM is in the state asked for. Drift leaves it true., type: bool}
    reason: {description: Why it is not., type: str}
    changed: {description: Whether anything was done for this VM., type: bool}
    actions: {description: "What was done or, in check mode, would be.", type: list, elements: str}
    gpus: {description: The PCI addresses of its GPUs., type: list, elements: str}
    devices: {description: "The same with audio functions, NVSwitches and the like.", type: list, elements: str}
    drift: {description: How the running VM differs from what was asked., type: list, elements: str}
    disk: {description: The path of its disk., type: str}
    existed: {description: Whether the domain was there before this call., type: bool}
    bad_gpus: {description: "Those that were given, each with the hypervisor's C(address).", type: list, elements: dict}
cards:
  description:
    - The host's GPUs as M(gpufleet.openshift.gpu_facts) reads them, each with the domains in C(holders).
    - C(bad) is null, or the card's mark with C(serial), C(uuid), C(evidence), C(vm) and C(time).
  returned: success
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.machines.disk_record import CLUSTER_OPTION
from ..module_utils.machines.ignition import IGNITION_OPTION
from ..module_utils.machines.libvirt.vms import converge
from ..module_utils.machines.vm_request import SWAP_OPTIONS, VM_OPTIONS
from ..module_utils.module import run, wants_diff

IMAGE_OPTIONS = {
    "architecture": {"type": "str", "required": True},
    "location": {"type": "str", "required": True},
    "sha256": {"type": "str"},
    "uncompressed_sha256": {"type": "str"},
}
OPTIONS = {
    "uri": {"type": "str", "default": "qemu:///system"},
    "vms": {"type": "list", "elements": "dict", "required": True, "options": {**VM_OPTIONS, **SWAP_OPTIONS}},
    "cluster": CLUSTER_OPTION,
    "bridge": {"type": "str"},
    "network": {"type": "str"},
    "cluster_images": {"type": "list", "elements": "dict", "default": [], "options": IMAGE_OPTIONS},
    "image": {"type": "str"},
    "image_sha256": {"type": "str"},
    "image_validate_certs": {"type": "bool", "default": True},
    "ignition": IGNITION_OPTION,
    "storage_dir": {"type": "path"},
    "autostart": {"type": "bool", "default": True},
    "allow_boot_console": {"type": "bool", "default": False},
    "shutdown_timeout": {"type": "float", "default": 180},
    "sysfs_root": {"type": "path", "default": "/sys"},
    "catalogue": CATALOGUE_OPTION,
}


def main() -> None:
    module = AnsibleModule(OPTIONS, supports_check_mode=True)
    run(module, lambda: converge(module.params, module.check_mode, wants_diff(module)))


if __name__ == "__main__":
    main()
