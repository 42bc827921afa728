#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_passthrough
short_description: (private) Set a hypervisor's GPUs aside for VMs, lastingly and by address
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Adds the kernel arguments that the IOMMU needs, with C(grubby) or C(update-grub).
  - Puts a script into each initramfs, with C(dracut) or C(update-initramfs), that reserves the cards for C(vfio-pci)
    before any driver loads. It goes by address, so another card of the same model can stay with the host.
  - A card that has no driver is bound at once. One that a host driver has is left to it until the next boot.
  - Refuses a card whose IOMMU group holds a device of the host's, such as a NIC or a disk controller.
  - It never reboots, and says whether that is needed.
extends_documentation_fragment:
  - gpufleet.openshift.attributes
  - gpufleet.openshift.catalogue
options:
  gpus:
    description:
      - A list of PCI addresses, or C(model) and C(count). By default, every GPU but the host's boot console.
      - A card's other functions go with it, and the NVSwitches with a whole HGX board.
      - A card that is no longer named returns to the host at the next boot.
    type: raw
  allow_boot_console:
    description: Whether the card that the host booted its console on may be taken.
    type: bool
    default: false
  kernel_arguments:
    description:
      - Arguments to add besides C(intel_iommu=on) (on Intel) and C(iommu=pt) (on x86_64, unless C(iommu=nopt) or
        C(iommu.passthrough) is given here or on the host).
    type: list
    elements: str
    default: []
  state:
    description: V(absent) gives all cards back to the host at the next boot. The kernel arguments stay.
    type: str
    choices: [present, absent]
    default: present
"""

RETURN = r"""
gpus: {description: The addresses of the cards that are set aside., type: list}
devices: {description: The addresses of all PCI functions that are set aside., type: list}
kernel_arguments: {description: The arguments that the kernel is to run with., type: list}
actions: {description: "What was done or, in check mode, would be.", type: list}
reboot_required:
  description: Whether some of it takes effect only with a reboot. It stays true until then.
  type: bool
reboot_reasons: {description: What is not in effect yet., type: list}
running_vms: {description: The names of the QEMU guests that a reboot would stop., type: list}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.machines.hypervisor.setup import converge
from ..module_utils.module import run


def main() -> None:
    module = AnsibleModule(
        {
            "gpus": {"type": "raw"},
            "allow_boot_console": {"type": "bool", "default": False},
            "kernel_arguments": {"type": "list", "elements": "str", "default": []},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "catalogue": CATALOGUE_OPTION,
        },
        supports_check_mode=True,
    )
    run(module, lambda: converge(module.params, module.check_mode))


if __name__ == "__main__":
    main()
