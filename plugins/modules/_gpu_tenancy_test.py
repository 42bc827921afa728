#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_tenancy_test
short_description: (private) Prove on each node that only a request gives a pod a GPU
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
attributes:
  check_mode:
    description: Says which nodes would be tested, and starts no pod.
    support: full
  diff_mode:
    description: Only a rollback is a change, and it has no diff.
    support: N/A
description:
  - On each NVIDIA node, a pod that sets C(NVIDIA_VISIBLE_DEVICES=all) and requests nothing must find no GPU in C(/dev),
    and a pod that requests one must find exactly one. The pods run in the namespace C(gpufleet).
  - A toolkit that has just restarted is not yet installed, so a wrong count is tried again for up to a minute.
  - A pass is recorded in the Node's annotation C(gpufleet.openshift/tenancy-test). Proof is not a change.
options:
  nodes:
    description:
      The names of the Nodes. Unless given, all with an NVIDIA card that can run a pod. AMD nodes are left out.
    type: list
    elements: str
    default: []
  among_nodes:
    description: Without O(nodes), look for the nodes to test only among these. They need not exist.
    type: list
    elements: str
    default: []
  skip_nodes:
    description: Nodes that are neither tested nor annotated.
    type: list
    elements: str
    default: []
  roll_back_to:
    description:
      - The C(previous_settings) of M(gpufleet.openshift._gpu_tenancy_guard). They are restored if a pod that requests
        a GPU finds none, on every node where such a pod ran.
    type: dict
    default: {}
  image:
    description: Any image that has C(ls). That of M(gpufleet.openshift.gpu_smoke_test) unless given.
    type: str
  node_images:
    description: Images for single nodes, each a C(node) and its C(image). O(image) comes first.
    type: list
    elements: dict
    default: []
  reuse_proof:
    description: Whether to skip a node whose recorded pass was for the settings, cards and driver that it has now.
    type: bool
    default: false
  wait_timeout:
    description: Seconds to wait at most for each of the two pods.
    type: int
    default: 600
"""

RETURN = r"""
nodes:
  description:
    For each node C(name), C(ok), C(reason), C(result), C(seen_without_request), C(seen_with_request). A node that
    fails does not fail the task.
  returned: success
  type: list
"""

from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.tenancy.probe import probe


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "nodes": {"type": "list", "elements": "str", "default": []},
            "among_nodes": {"type": "list", "elements": "str", "default": []},
            "skip_nodes": {"type": "list", "elements": "str", "default": []},
            "roll_back_to": {"type": "dict", "default": {}},
            "image": {"type": "str"},
            "node_images": {"type": "list", "elements": "dict", "default": []},
            "reuse_proof": {"type": "bool", "default": False},
            "wait_timeout": {"type": "int", "default": 600},
        }
    )
    module.run_on_cluster(lambda cluster: probe(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
