#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_vms_info
short_description: (private) List the VMs that this collection has made on a libvirt hypervisor
version_added: 0.2.0
author: The gpufleet.openshift maintainers
description:
  - Runs on the hypervisor. Domains that M(gpufleet.openshift.gpu_vms) did not make are left out.
requirements:
  - virsh on the hypervisor
extends_documentation_fragment:
  - gpufleet.openshift.attributes.info
options:
  uri:
    description: The libvirt connection. It must be to the machine that the module runs on.
    type: str
    default: qemu:///system
"""

RETURN = r"""
vms: {description: Each domain's C(name) and whether it is C(running)., type: list}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.machines.libvirt.virsh import Virsh
from ..module_utils.module import run


def main() -> None:
    module = AnsibleModule({"uri": {"type": "str", "default": "qemu:///system"}}, supports_check_mode=True)

    def our_vms() -> dict[str, object]:
        domains = Virsh(module.params["uri"]).domains()
        return {"vms": [{"name": d.name, "running": d.running} for d in domains if d.mark is not None]}

    run(module, our_vms)


if __name__ == "__main__":
    main()
