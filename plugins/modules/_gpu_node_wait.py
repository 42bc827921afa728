#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _gpu_node_wait
short_description: (private) Wait until nodes show or offer their GPUs
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
description:
  - Judges each node by its own labels, pods, and resources or ResourceSlices. The operator's state proves nothing.
  - A node's wait ends early when it cannot succeed, such as with a driver that keeps crashing or a wrong GPU count.
  - So it does when the diagnosis sees a cause that cannot heal. The node then has that finding as C(cause).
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
      vendor:
        description: Whose cards it has. With V(labelled), either will do unless given; otherwise V(nvidia) is assumed.
        type: str
        choices: [nvidia, amd]
  state:
    description:
      - V(labelled) waits for a PCI label of Node Feature Discovery that the vendor's operator knows.
      - V(allocatable) waits until the GPUs can be requested and, on NVIDIA, the node's validator has passed.
    type: str
    choices: [labelled, allocatable]
    default: allocatable
  sharing_follows:
    description:
      - The Nodes that M(gpufleet.openshift._nvidia_sharing) gets next, which tries a failed MIG layout again.
      - Such a failure is left for that module to judge. On any other node it ends the wait, if it has cost GPUs.
    type: list
    elements: str
    default: []
  operator_namespace:
    description: The namespace of the vendor's operator. Wherever it is installed unless given.
    type: str
  wait_timeout:
    description: Seconds to wait at most. Building the driver alone may take 21 minutes.
    type: int
    default: 1800
"""

RETURN = r"""
nodes:
  description: For each node C(name), C(ok), C(reason), C(vendor). A node that fails does not fail the task.
  returned: success
  type: list
"""

from ..module_utils.insight.diagnosis.wait_judge import WaitJudge
from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.gpu_waits import wait_for_gpus


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    node = {
        "name": {"type": "str", "required": True},
        "gpu_count": {"type": "int"},
        "vendor": {"type": "str", "choices": ["nvidia", "amd"]},
    }
    module = module_type(
        {
            "nodes": {"type": "list", "elements": "dict", "required": True, "options": node},
            "state": {"type": "str", "choices": ["labelled", "allocatable"], "default": "allocatable"},
            "sharing_follows": {"type": "list", "elements": "str", "default": []},
            "operator_namespace": {"type": "str"},
            "wait_timeout": {"type": "int", "default": 1800},
        }
    )
    params = module.params
    module.run_on_cluster(
        lambda cluster: wait_for_gpus(
            cluster, params, module.check_mode, WaitJudge(cluster, params["state"] == "labelled")
        )
    )


if __name__ == "__main__":
    main()
