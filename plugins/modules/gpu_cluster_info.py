#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_cluster_info
short_description: List a cluster's GPU nodes, with what is used and what is free
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Reads the labels of Node Feature Discovery, GPU Feature Discovery and AMD's node labeller, the nodes' allocatable
    resources and their pods. It needs only to list nodes and pods.
  - Under Dynamic Resource Allocation (DRA) it reads ResourceSlices and ResourceClaims. Without the right to list those,
    a node that they could concern gets a warning.
  - It sees a card that has no driver yet, and not one that was taken out.
  - A malformed label is a warning on its node, and what it would have said is null. So is what the labels and
    the resources leave open.
extends_documentation_fragment:
  - gpufleet.openshift.attributes.info
  - gpufleet.openshift.catalogue
  - gpufleet.openshift.cluster
  - gpufleet.openshift.connection
options:
  label_selector:
    description: Only nodes that match, written as for C(oc get nodes -l).
    type: str
  systems:
    description: System ids to report in place of the catalogue's, by node name or by model.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: List the cluster's GPUs
  gpufleet.openshift.gpu_cluster_info:
    label_selector: node-role.kubernetes.io/worker
    systems: {H100-NVL: h100_sxm}
  register: cluster_gpus

- name: Show the largest node
  ansible.builtin.debug:
    msg: "{{ cluster_gpus.best.physical_count }} x {{ cluster_gpus.best.system }}"
  when: cluster_gpus.best is not none
"""

RETURN = r"""
nodes:
  description: The nodes that have a GPU, by name. What is not known is null.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The Node's name., type: str}
    vendor: {description: V(nvidia) or V(amd)., type: str}
    model: {description: "The card's name, without any mark of sharing.", type: str, sample: H100-80GB-HBM3}
    product: {description: The product label as it stands., type: str, sample: NVIDIA-H100-80GB-HBM3-SHARED}
    system: {description: The system id., type: str, sample: h100_sxm}
    family: {description: The architecture., type: str, sample: hopper}
    physical_count: {description: "Cards, never slices, partitions or replicas.", type: int}
    memory_mib: {description: The memory of one whole card., type: int}
    sharing:
      description:
        - V(none), V(time-slicing), V(mps), V(mig) (also where slices are time-sliced), V(partition) for AMD's
          partitions, or V(vgpu) on a node that divides its cards among VMs.
      type: str
    replicas: {description: How many pods can share a card or a slice., type: int}
    slices:
      description: MIG instances by profile, AMD's partitions by mode, or vGPUs by type.
      type: dict
      sample: {1g.10gb: 7}
    workload: {description: "Who gets the GPUs: V(container), V(vm-passthrough) or V(vm-vgpu).", type: str}
    driver_version: {description: From the vendor's labels or DRA driver., type: str}
    ready: {description: Whether the Node is Ready., type: bool}
    schedulable: {description: False while the Node is cordoned., type: bool}
    allocation: {description: "V(device-plugin) or V(dra), and null if it offers nothing.", type: str}
    allocatable:
      description: Schedulable units by resource name or, under DRA, by the vendor's device class, as C(gpu.nvidia.com).
      type: dict
      sample: {nvidia.com/gpu: 8}
    requested: {description: "What the node's unfinished pods hold, counted as the scheduler does.", type: dict}
    free: {description: "What new pods can still get, never below zero.", type: dict}
    warnings: {description: What is odd about this node's labels., type: list, elements: str}
best:
  description:
    - The one of RV(nodes) with the most cards and then the most memory per card, or null. Nodes whose GPUs go to VMs
      rank last.
  returned: success
  type: dict
"""

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.gpu.cluster_gpus import report
from ..module_utils.kube.module import ClusterModule


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "label_selector": {"type": "str"},
            "systems": {"type": "dict", "default": {}},
            "catalogue": CATALOGUE_OPTION,
        }
    )
    module.run_on_cluster(lambda cluster: report(cluster, module.params))


if __name__ == "__main__":
    main()
