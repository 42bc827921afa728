#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_node_search
short_description: (private) Find the nodes that have a GPU
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.catalogue
  - gpufleet.openshift.attributes.info
description:
  - Waits until Node Feature Discovery has labelled each Ready node on which it has a worker, and reads the labels.
  - It leaves out, with a warning, a node that serves VMs, has opted out of the GPU Operator or is being deleted.
  - In check mode it looks once and does not wait.
options:
  label_selector:
    description: Only nodes that match, written as for C(oc get nodes -l).
    type: str
  wait_timeout:
    description: Seconds to wait at most.
    type: int
    default: 600
"""

RETURN = r"""
nodes:
  description:
    - Each with C(name), C(ok), C(reason), C(vendor), C(model) and C(gpu_count).
    - A GPU node that is not Ready is not C(ok). Nor is a node whose labels did not come, which has no C(vendor).
  type: list
others: {description: The GPU nodes that O(label_selector) leaves out., type: list}
unseen: {description: "The names of the workers that NFD has not looked at, and that show no GPU.", type: list}
without_gpu: {description: The names of the nodes on which NFD has found no GPU., type: list}
selected: {description: "How many nodes match O(label_selector), with a GPU or not.", type: int}
"""

from ..module_utils.gpu.catalogue import CATALOGUE_OPTION
from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.nfd.finding import find_gpu_nodes


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "label_selector": {"type": "str"},
            "catalogue": CATALOGUE_OPTION,
            "wait_timeout": {"type": "int", "default": 600},
        }
    )
    module.run_on_cluster(lambda cluster: find_gpu_nodes(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
