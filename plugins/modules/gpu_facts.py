#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_facts
short_description: Find a Linux host's GPUs, and whether each can be passed through
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Reads sysfs, so it needs no driver, no lspci and no privileges.
  - Finds NVIDIA, AMD and Intel GPUs by PCI vendor and class. BMC video, NVSwitches, bridges and audio functions
    are not GPUs, and SR-IOV virtual functions are listed under their parent.
extends_documentation_fragment:
  - gpufleet.openshift.attributes.info
  - gpufleet.openshift.catalogue
options:
  sysfs_root:
    description: Where sysfs is mounted.
    type: path
    default: /sys
  pci_ids:
    description: The C(pci.ids) file that names cards which the catalogue lacks. By default the system's.
    type: path
  vendor_tools:
    description: Whether to ask C(nvidia-smi) and C(amd-smi), where installed. If one fails, that is a warning.
    type: bool
    default: true
  tool_timeout:
    description: Seconds after which a vendor's tool is stopped.
    type: float
    default: 15
"""

EXAMPLES = r"""
- name: Find the host's GPUs
  gpufleet.openshift.gpu_facts:

- name: Show those that can be passed through to a VM
  ansible.builtin.debug:
    msg: "{{ ansible_facts.gpus | selectattr('passthrough.ready') | map(attribute='address') }}"
"""

RETURN = r"""
ansible_facts:
  description: Facts about the host.
  returned: success
  type: dict
  contains:
    gpu_nvswitches:
      description: The PCI addresses of the NVSwitches or, from the B200 on and for root, of their bridge.
      type: list
      elements: str
    gpus:
      description: The physical GPUs, in the order of their addresses. What is not known is null.
      type: list
      elements: dict
      contains:
        address: {description: The PCI address., type: str, sample: "0000:3b:00.0"}
        vendor: {description: "V(nvidia), V(amd) or V(intel).", type: str}
        vendor_id: {description: Four hex digits., type: str, sample: 10de}
        device_id: {description: Four hex digits., type: str, sample: 26b9}
        subsystem_id: {description: Four hex digits., type: str}
        pci_class: {description: Four hex digits., type: str, sample: "0302"}
        model: {description: "The name in the catalogue, else in C(pci.ids), else the ids.", type: str, sample: L40S}
        system: {description: The catalogue's system id., type: str, sample: l40s}
        family: {description: The architecture., type: str, sample: ada-lovelace}
        driver: {description: The kernel driver that is bound., type: str, sample: vfio-pci}
        numa_node: {description: The NUMA node., type: int}
        bars: {description: "The memory BARs, each with C(index) and C(bytes).", type: list, elements: dict}
        iommu_group: {description: The IOMMU group., type: int}
        functions:
          description: The addresses that go into a VM with it. These are its own, and any GPU's in its IOMMU group.
          type: list
          elements: str
        virtual_functions: {description: The addresses of its SR-IOV functions., type: list, elements: str}
        passthrough: {description: "C(ready), and C(problems) with each reason why not.", type: dict}
        uuid: {description: From the vendor's tool., type: str}
        memory_mib: {description: From the vendor's tool., type: int}
        driver_version: {description: From the vendor's tool., type: str}
        mig_mode: {description: "V(enabled) or V(disabled), from C(nvidia-smi).", type: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.gpu.facts import gather
from ..module_utils.module import run


def main() -> None:
    module = AnsibleModule(
        {
            "sysfs_root": {"type": "path", "default": "/sys"},
            "pci_ids": {"type": "path"},
            "vendor_tools": {"type": "bool", "default": True},
            "tool_timeout": {"type": "float", "default": 15},
            "catalogue": CATALOGUE_OPTION,
        },
        supports_check_mode=True,
    )
    run(module, lambda: gather(module.params))


if __name__ == "__main__":
    main()
