#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _kubevirt_vms
short_description: (private) Run VMs with passed-through GPUs on OpenShift Virtualization
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.attributes
  - gpufleet.openshift.catalogue
description:
  - Does for the nodes of a host cluster what M(gpufleet.openshift.gpu_vms) does for a libvirt hypervisor.
  - The connection options are the host cluster's. So the module is in no action group, and ignores C(K8S_AUTH_*).
requirements:
  - kubernetes >= 24.2.0
options:
  vms:
    description:
      - As for M(gpufleet.openshift.gpu_vms), without C(bad_gpus) and with cards only by model.
      - Each also has C(host), the node of the host cluster that runs it. With no VMs, all hosts' cards are listed.
    type: list
    elements: dict
    required: true
  cluster: {description: The C(id) and C(version) of the cluster that the VMs are for., type: dict}
  ignition: {description: "The Ignition config of new VMs, as JSON or in base64.", type: raw}
  cluster_images:
    description: The container images of RHCOS, each with C(architecture) and C(location).
    type: list
    elements: dict
    default: []
  image: {description: A container image to use in place of those., type: str}
  host_domain: {description: The host cluster's domain. Another cluster is refused., type: str}
  host_id: {description: Its id. This or O(host_domain) must be given., type: str}
  namespace: {description: Where the VMs and their disks and Secrets are., type: str, required: true}
  network: {description: "A NetworkAttachmentDefinition, as C(name) or C(namespace/name).", type: str}
  storage_class: {description: That of new disks. Without it they get the default one., type: str}
  tolerations: {description: For the hosts' taints., type: list, elements: dict, default: []}
  wait_timeout: {description: Seconds for the disks to be imported and the VMs to start., type: float, default: 1800}
"""

RETURN = r"""
vms: {description: "As from M(gpufleet.openshift.gpu_vms), each with its C(host).", type: list}
cards: {description: "Likewise. KubeVirt tells no PCI address, so C(address) is the resource and a number.", type: list}
managed: {description: "The C(name) of each VM of ours in O(namespace), and whether it is C(running).", type: list}
"""

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.kube.module import ClusterModule
from ..module_utils.machines.disk_record import CLUSTER_OPTION
from ..module_utils.machines.ignition import IGNITION_OPTION
from ..module_utils.machines.kubevirt.vms import converge
from ..module_utils.machines.vm_request import VM_OPTIONS
from ..module_utils.module import run

OPTIONS = {
    "vms": {"type": "list", "elements": "dict", "required": True, "options": {**VM_OPTIONS, "host": {"type": "str"}}},
    "cluster": CLUSTER_OPTION,
    "ignition": IGNITION_OPTION,
    "catalogue": CATALOGUE_OPTION,
    **{name: {"type": "str"} for name in ("image", "host_domain", "host_id", "network", "storage_class")},
    **{name: {"type": "list", "elements": "dict", "default": []} for name in ("cluster_images", "tolerations")},
    "namespace": {"type": "str", "required": True},
    "wait_timeout": {"type": "float", "default": 1800},
}


def main() -> None:
    module = ClusterModule(OPTIONS)
    run(module, lambda: converge(module.params, module.check_mode, module.diff_mode))


if __name__ == "__main__":
    main()
