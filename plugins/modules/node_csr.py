#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: node_csr
short_description: Approve the certificate requests of named nodes, and wait until they have joined
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - Approves the client and the serving request of each node in O(nodes), after checking requester, groups, signer,
    usages, subject, signature and every alternative name (SAN).
  - A bootstrap request for a name that is already a Node is refused.
  - It never denies a request. Those it does not approve stay pending and are listed in RV(refused).
  - Needs the Python library C(cryptography).
options:
  nodes:
    description: The nodes that are expected to join.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The name of the Node.
        type: str
        required: true
      addresses:
        description:
          - The IP addresses, and any DNS names besides O(nodes[].name), that its serving certificate may hold.
          - What the Node's own status claims does not count.
        type: list
        elements: str
        default: []
  skip_node_rules:
    description:
      - Whether to take the nodes that have not joined yet out of the collection's NodeFeatureRules first.
      - They then do not start with the driver class, sharing, pool and taint of the other nodes with their GPU model.
    type: bool
    default: false
    version_added: 0.2.0
  wait:
    description: Whether to go on until each node is Ready and has its serving certificate. V(false) makes one pass.
    type: bool
    default: true
  wait_timeout:
    description: Seconds to wait at most.
    type: int
    default: 1800
"""

EXAMPLES = r"""
- name: Approve the new node's certificates and wait for it to join
  gpufleet.openshift.node_csr:
    nodes:
      - name: gpu-1.ocp4.example.com
        addresses: [192.0.2.31]
  register: join
  failed_when: join is failed or join.nodes | rejectattr('ok') | length > 0
"""

RETURN = r"""
approved:
  description: The names of the requests that were approved.
  returned: success
  type: list
  elements: str
written:
  description: The NodeFeatureRules that were changed for O(skip_node_rules).
  returned: success
  type: list
  elements: str
refused:
  description: The requests left pending, other nodes' too.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The name of the request., type: str}
    node: {description: The node that it claims to be for., type: str}
    reason: {description: Why it was not approved., type: str}
nodes:
  description: The result for each node. The task itself does not fail when only nodes do.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The name of the Node., type: str}
    ok: {description: Whether all is well with it., type: bool}
    reason: {description: What was seen and what to do next., type: str}
    approved: {description: Whether this call approved a request of its., type: bool}
"""

from typing import Any

from ..module_utils.cluster.later_nodes.node_rules import skip_joining_nodes
from ..module_utils.kube.client import Cluster
from ..module_utils.kube.module import ClusterModule
from ..module_utils.machines.join.approver import EXPECTED_NODE_OPTIONS, expected_nodes, join


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "nodes": {"type": "list", "elements": "dict", "required": True, "options": EXPECTED_NODE_OPTIONS},
            "skip_node_rules": {"type": "bool", "default": False},
            "wait": {"type": "bool", "default": True},
            "wait_timeout": {"type": "int", "default": 1800},
        }
    )
    timeout = module.params["wait_timeout"] if module.params["wait"] and not module.check_mode else 0

    def work(cluster: Cluster) -> dict[str, Any]:
        names = expected_nodes(module.params["nodes"]) if module.params["skip_node_rules"] else ()
        skipped = skip_joining_nodes(cluster, names, module.check_mode)
        result = join(cluster, module.params["nodes"], timeout, module.check_mode)
        return {**result, "changed": result["changed"] or bool(skipped), "written": skipped}

    module.run_on_cluster(work)


if __name__ == "__main__":
    main()
