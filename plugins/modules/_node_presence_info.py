#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _node_presence_info
short_description: (private) Ask what the cluster knows of some machines
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
description:
  - Says whether each machine is a Node, is asking to become one, or is managed by the cluster itself. Such a machine
    must not be installed.
options:
  nodes:
    description: The machines.
    type: list
    elements: dict
    required: true
    suboptions:
      name: {description: The name that its Node has or will have., type: str, required: true}
      mac: {description: "Its MAC, by which a BareMetalHost is recognised.", type: raw}
"""

RETURN = r"""
cluster: {description: The cluster's C(id) and C(version). Null if it is not OpenShift., type: dict}
platform:
  description: The platform's C(type), empty without a cloud provider, C(infrastructure_name) and C(spec).
  type: dict
out_for_repair: {description: "For each Node of the cluster that a repair has taken out, why.", type: dict}
nodes:
  description: One result for each of O(nodes), in that order.
  type: list
  contains:
    name: {description: The name., type: str}
    registered: {description: Whether a Node has it., type: bool}
    ready: {description: Whether that Node is Ready., type: bool}
    drained_for: {description: "What this collection has drained it for, such as V(removal).", type: str}
    version: {description: The OpenShift release that the Node runs. Empty if that is unknown., type: str}
    asking: {description: Whether a first certificate request for that name is pending., type: bool}
    owned: {description: "Which Machine or BareMetalHost owns it, or why that is unknown. Else empty.", type: str}
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.machines.presence import presence
from ..module_utils.machines.targets import TARGETS_OPTION


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type({"nodes": TARGETS_OPTION})
    module.run_on_cluster(lambda cluster: presence(cluster, module.params["nodes"]))


if __name__ == "__main__":
    main()
