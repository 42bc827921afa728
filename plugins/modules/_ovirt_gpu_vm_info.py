#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _ovirt_gpu_vm_info
short_description: (private) Plan VMs with passed-through GPUs on oVirt or RHV
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Reads the engine, picks free cards by the rules of M(gpufleet.openshift.gpu_vms), and returns the arguments with
    which the modules of C(ovirt.ovirt) take each VM a stage further. Two rounds of planning and calling finish a VM.
  - Never picks a card that another VM holds, even a stopped one, and never plans for a VM that it did not make.
  - A VM that fails does not fail the task or stop the others. Look at its C(ok).
requirements:
  - ovirt-engine-sdk-python 4.4 or later
extends_documentation_fragment:
  - gpufleet.openshift.attributes.info
  - gpufleet.openshift.catalogue
options:
  auth:
    description: The connection, as the modules of C(ovirt.ovirt) take it, with the same C(OVIRT_*) variables.
    type: dict
    suboptions:
      url: {description: "The API, such as C(https://engine.example.com/ovirt-engine/api).", type: str}
      hostname: {description: "The engine's name, in place of the URL.", type: str}
      username: {description: "The user, such as C(admin@internal).", type: str}
      password: {description: The user's password., type: str}
      token: {description: An SSO token in place of the two., type: str}
      ca_file: {description: The engine's CA., type: path}
      insecure: {description: Whether the engine's certificate goes unchecked., type: bool, default: false}
      kerberos: {description: Whether to log in with Kerberos., type: bool}
      headers: {description: Further HTTP headers., type: dict}
      compress: {description: Whether answers may be compressed., type: bool, default: true}
      timeout: {description: Seconds that a request may take. V(0) means 120 here., type: int, default: 0}
  vms:
    description: The VMs.
    type: list
    elements: dict
    required: true
    suboptions:
      name: {description: The VM's name., type: str, required: true}
      state:
        description:
          - V(present) runs, and V(stopped) is defined and off.
          - V(halted) is off if it exists, and otherwise untouched. V(absent) is removed, and must be off by then.
          - V(started) switches an existing VM on, and V(restarted) off and on. Neither changes it.
        type: str
        default: present
      host: {description: The name or address of the host that it is pinned to., type: str}
      mac: {description: The MAC of its network card., type: raw}
      gpus: {description: "C({model: L40S, count: 2}), or a list of PCI addresses.", type: raw}
      cpus: {description: "Without it a new VM gets 8, and an existing one keeps what it has.", type: raw}
      memory_mib: {description: "Without it a new VM gets 32768, and an existing one keeps what it has.", type: raw}
      disk_gib: {description: "The size that a new disk grows to, 120 unless given.", type: raw}
      delete_disk: {description: Whether V(absent) also deletes its system disk., type: bool, default: false}
      template: {description: The template that holds RHCOS's C(openstack) image., type: str}
      vnic_profile: {description: "The profile of its network card, unless the template has a card.", type: str}
      storage_domain: {description: "Where its disk goes, if not beside the template's.", type: str}
      boot_kept_disk: {description: As for M(gpufleet.openshift.gpu_vms)., type: bool, default: false}
      warn_of_drift: {description: As for M(gpufleet.openshift.gpu_vms)., type: bool, default: true}
      node: {description: As for M(gpufleet.openshift.gpu_vms)., type: dict}
  cluster:
    description: As for M(gpufleet.openshift.gpu_vms). The record is in the disk's description.
    type: dict
    suboptions:
      id: {description: The cluster's id., type: str, required: true}
      version: {description: Its OpenShift release., type: str, required: true}
"""

RETURN = r"""
vms:
  description:
    - For each of O(vms), C(name), C(ok), C(reason), C(actions), C(gpus), C(drift) and C(existed) as in C(gpu_vms).
  type: list
  contains:
    last_round: {description: Whether these calls do all that remains., type: bool}
    calls:
      description:
        - This round's arguments for C(ovirt_disk), C(ovirt_nic) and C(ovirt_vm), to be used in that order.
        - They are in the lists C(disk), C(nic) and C(vm). An entry with C(ignition) also needs the Ignition.
      type: dict
cards: {description: "If O(vms) is empty, every host's GPUs as in C(gpu_vms), each with its C(host).", type: list}
managed: {description: "Each VM that this collection has made, with its C(name) and C(running).", type: list}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.machines.disk_record import CLUSTER_OPTION
from ..module_utils.machines.ovirt.engine import AUTH_OPTION
from ..module_utils.machines.ovirt.request import plan_vms
from ..module_utils.machines.vm_request import VM_OPTIONS
from ..module_utils.module import run

ENGINE_OPTIONS = {option: {"type": "str"} for option in ("host", "template", "vnic_profile", "storage_domain")}
OPTIONS = {
    "auth": AUTH_OPTION,
    "vms": {"type": "list", "elements": "dict", "required": True, "options": {**VM_OPTIONS, **ENGINE_OPTIONS}},
    "cluster": CLUSTER_OPTION,
    "catalogue": CATALOGUE_OPTION,
}


def main() -> None:
    module = AnsibleModule(OPTIONS, supports_check_mode=True)
    run(module, lambda: plan_vms(module.params))


if __name__ == "__main__":
    main()
