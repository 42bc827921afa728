#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_node_wait
short_description: Wait until nodes show or offer their NVIDIA GPUs
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - kubernetes.core.k8s_auth_options
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
description:
  - Judges each node by its own labels, pods and allocatable resources. The ClusterPolicy's state proves nothing.
  - A node's wait ends early when it cannot succeed, such as with a driver that keeps crashing or a wrong GPU count.
  - In check mode it looks once and does not wait.
options:
  nodes:
    description: The nodes.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The name of the Node.
        type: str
        required: true
      gpu_count:
        description: The number of cards that it must have. Any number will do unless given.
        type: int
  state:
    description:
      - V(labelled) waits for a PCI label of Node Feature Discovery that the GPU Operator knows.
      - V(allocatable) waits until the GPUs can be requested and the operator's validator has passed on the node.
    type: str
    choices: [labelled, allocatable]
    default: allocatable
  operator_namespace:
    description: The GPU Operator's namespace.
    type: str
    default: nvidia-gpu-operator
  wait_timeout:
    description: Seconds to wait at most. Building the driver alone may take 21 minutes.
    type: int
    default: 1800
"""

EXAMPLES = r"""
- name: Both GPUs can be requested
  gpufleet.openshift.gpu_node_wait:
    nodes:
      - {name: gpu-1.ocp4.example.com, gpu_count: 2}
  register: gpus
"""

RETURN = r"""
nodes:
  description: The result for each node. The task itself does not fail when only nodes do.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The name of the Node., type: str}
    ok: {description: Whether all is well with it., type: bool}
    reason: {description: What was seen and what to do next., type: str}
"""

from typing import Any

from ..module_utils.addresses import host_name
from ..module_utils.kube.client import Cluster
from ..module_utils.kube.module import ClusterModule
from ..module_utils.kube.node_wait import node_results
from ..module_utils.proof.allocatable import wait_until_allocatable
from ..module_utils.proof.labelled import wait_until_labelled


def main() -> None:
    node = {"name": {"type": "str", "required": True}, "gpu_count": {"type": "int"}}
    module = ClusterModule(
        {
            "nodes": {"type": "list", "elements": "dict", "required": True, "options": node},
            "state": {"type": "str", "choices": ["labelled", "allocatable"], "default": "allocatable"},
            "operator_namespace": {"type": "str", "default": "nvidia-gpu-operator"},
            "wait_timeout": {"type": "int", "default": 1800},
        }
    )

    def wait(cluster: Cluster) -> dict[str, Any]:
        counts = {host_name(entry["name"]): entry["gpu_count"] for entry in module.params["nodes"]}
        timeout = 0 if module.check_mode else module.params["wait_timeout"]
        if module.params["state"] == "labelled":
            outcomes = wait_until_labelled(cluster, list(counts), timeout)
        else:
            outcomes = wait_until_allocatable(cluster, counts, module.params["operator_namespace"], timeout)
        return {"nodes": node_results(outcomes)}

    module.run_on_cluster(wait)


if __name__ == "__main__":
    main()
