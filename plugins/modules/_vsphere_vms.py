#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _vsphere_vms
short_description: (private) Run VMs with passed-through GPUs on vSphere
version_added: 0.2.0
author: The gpufleet.openshift maintainers
description:
  - Does on a vCenter's hosts what M(gpufleet.openshift.gpu_vms) does on a libvirt hypervisor, and answers in its form.
  - A new VM is a clone of an RHCOS template. A removed one's disk stays in an emptied VM named C(NAME_kept-disk).
requirements:
  - pyvmomi 7 or later
extends_documentation_fragment:
  - gpufleet.openshift.attributes
  - gpufleet.openshift.catalogue
options:
  connection:
    description: The connection to vCenter. An option that is empty is taken from its variable.
    type: dict
    suboptions:
      hostname: {description: vCenter's name. Or E(VMWARE_HOST)., type: raw}
      username: {description: The account. Or E(VMWARE_USER)., type: raw}
      password: {description: Its password. Or E(VMWARE_PASSWORD)., type: raw}
      port: {description: 443 by default. Or E(VMWARE_PORT)., type: raw}
      validate_certs: {description: True by default. Or E(VMWARE_VALIDATE_CERTS)., type: raw}
      ca_file: {description: "The authorities to trust, in place of the system's. Or E(VMWARE_CA_FILE).", type: raw}
      proxy_host: {description: An HTTP proxy. Or E(VMWARE_PROXY_HOST)., type: raw}
      proxy_port: {description: Its port. Or E(VMWARE_PROXY_PORT)., type: raw}
  vms:
    description: The VMs. With none, the module reports the cards of all hosts.
    type: list
    elements: dict
    required: true
    suboptions:
      name: {description: The VM's name., type: str, required: true}
      host: {description: Its ESXi host's name in vCenter., type: str}
      template: {description: The template's name or path. C(rhcos) by default., type: str}
      network: {description: The port group. By default the template's., type: str}
      datastore: {description: Where a new disk goes. By default beside the template's., type: str}
      folder: {description: The folder of a new VM. By default the template's., type: str}
      resource_pool: {description: The pool of a new VM. By default the top one of its host., type: str}
      passthrough: {description: "C(directpath) or C(dynamic). A new VM gets the first by default.", type: str}
      state: {description: As for gpu_vms., type: str, default: present}
      mac: {description: As for gpu_vms., type: raw}
      gpus: {description: As for gpu_vms., type: raw}
      cpus: {description: As for gpu_vms., type: raw}
      memory_mib: {description: As for gpu_vms., type: raw}
      disk_gib: {description: As for gpu_vms., type: raw}
      delete_disk: {description: As for gpu_vms., type: bool, default: false}
      boot_kept_disk: {description: As for gpu_vms., type: bool, default: false}
      warn_of_drift: {description: As for gpu_vms., type: bool, default: true}
      node: {description: As for gpu_vms. Its C(name) becomes the host name., type: dict}
      guest_gpus: {description: Accepted as by gpu_vms. vCenter cannot explain them., type: list, elements: raw}
      bad_gpus:
        description: As for gpu_vms. Only a VM with one card may leave out C(address).
        type: list
        elements: dict
        suboptions:
          address: {description: Its PCI address on the host., type: raw}
          guest_address: {description: Its PCI address in the guest., type: raw}
          serial: {description: Its serial number., type: str}
          uuid: {description: Its UUID., type: str}
          evidence: {description: What is wrong with it., type: str}
  cluster:
    description: The cluster that the VMs are for, as C(_node_presence_info) returns it.
    type: dict
    suboptions:
      id: {description: The cluster's id., type: str, required: true}
      version: {description: Its OpenShift release., type: str, required: true}
  cloud_controller:
    description: On a cluster of platform vSphere, the result of C(_vsphere_cloud_info), also if that has failed.
    type: dict
  cluster_images:
    description: The cluster's OVAs, each with C(architecture) and C(location). A message about the template names one.
    type: list
    elements: dict
    default: []
  ignition:
    description: The Ignition config, as JSON text or in base64.
    type: raw
  task_timeout:
    description: Seconds to wait for one of vCenter's tasks, such as a clone.
    type: float
    default: 1800
"""

RETURN = r"""
vms: {description: "As from gpu_vms, with C(host) and without C(disk).", type: list, elements: dict}
cards: {description: "As from gpu_vms, with C(host).", type: list, elements: dict}
managed: {description: "Every VM that the collection has made here, with C(name) and C(running).", type: list}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.machines.disk_record import CLUSTER_OPTION
from ..module_utils.machines.ignition import IGNITION_OPTION
from ..module_utils.machines.vm_request import SWAP_OPTIONS, VM_OPTIONS
from ..module_utils.machines.vsphere.connection import CONNECTION_OPTION
from ..module_utils.machines.vsphere.vms import converge
from ..module_utils.module import run, wants_diff

OWN_VM_OPTIONS = {
    **{name: {"type": "str"} for name in ("host", "template", "network", "datastore", "folder", "resource_pool")},
    "passthrough": {"type": "str", "no_log": False},
}
OPTIONS = {
    "connection": CONNECTION_OPTION,
    "vms": {
        "type": "list",
        "elements": "dict",
        "required": True,
        "options": {**VM_OPTIONS, **SWAP_OPTIONS, **OWN_VM_OPTIONS},
    },
    "cluster": CLUSTER_OPTION,
    "cloud_controller": {"type": "dict"},
    "cluster_images": {"type": "list", "elements": "dict", "default": []},
    "ignition": IGNITION_OPTION,
    "task_timeout": {"type": "float", "default": 1800},
    "catalogue": CATALOGUE_OPTION,
}


def main() -> None:
    module = AnsibleModule(OPTIONS, supports_check_mode=True)
    run(module, lambda: converge(module.params, module.check_mode, wants_diff(module)))


if __name__ == "__main__":
    main()
