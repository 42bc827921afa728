#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _cluster_check
short_description: (private) Confirm that the connection leads to the intended OpenShift cluster
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
description:
  - Fails if the cluster is not the one named by O(domain) or O(id). With neither, each of O(nodes) must be in the
    cluster's domain.
  - Also fails if another Node has the address of one of O(nodes), or if a Node of that name has another address or
    is part of the control plane.
options:
  domain:
    description: The cluster's domain, which is its API's name without C(api.).
    type: str
  id:
    description: The cluster's id, C(spec.clusterID) of the ClusterVersion.
    type: str
  nodes:
    description: The nodes that are to join.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: The name of the Node.
        type: str
        required: true
      addresses:
        description: Its IP addresses and further DNS names.
        type: list
        elements: str
        default: []
      provider:
        description:
          - What makes its machine. One that is V(manual) may be on the cluster's own platform.
          - One that is V(existing) has joined. It may have any name, and be part of the control plane.
        type: str
      platform:
        description: The cluster platform whose cloud controller would know its machine, such as V(VSphere).
        type: str
"""

RETURN = r"""
cluster: {description: "Its C(api), C(domain), C(id) and last completely installed C(version).", type: dict}
vendors:
  description: For those of O(nodes) that have joined, the vendor of the GPUs that their labels show.
  type: dict
missing: {description: "For each V(existing) one of O(nodes) that is no Node, what to say of it.", type: dict}
out_for_repair: {description: "For each Node of the cluster that a repair has taken out, why.", type: dict}
obstacles:
  description:
    - Why some of O(nodes) that have not joined could not. They do not fail the task.
    - The causes are a cloud provider, a hosted control plane, and a dual-stack cluster with only one address given.
  type: list
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.machines.join.approver import EXPECTED_NODE_OPTIONS
from ..module_utils.machines.join.cluster_check import check_cluster


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    node_options = {**EXPECTED_NODE_OPTIONS, "provider": {"type": "str"}, "platform": {"type": "str"}}
    module = module_type(
        {
            "domain": {"type": "str"},
            "id": {"type": "str"},
            "nodes": {"type": "list", "elements": "dict", "default": [], "options": node_options},
        }
    )
    params = module.params
    module.run_on_cluster(lambda cluster: check_cluster(cluster, params["domain"], params["id"], params["nodes"]))


if __name__ == "__main__":
    main()
