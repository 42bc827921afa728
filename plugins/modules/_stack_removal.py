#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _stack_removal
short_description: (private) Take off the GPU stack that the collection installed
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - Removes the agents, the operators with their resources and CRDs, the guard, the labels on Nodes and the namespaces,
    as far as the collection made them and nobody else needs them. It fails before any change while GPU pods run.
  - No node reboots, and no Machine is deleted. The guard stays for as long as any GPU is on offer.
  - The ConfigMap C(gpufleet/stack-removal) records what a run has begun, so that the next can finish it.
options:
  node_selector:
    description: The selector that narrows the run. With one the task fails, since all nodes share the stack.
    type: str
  left_out_nodes:
    description: The nodes that the run leaves out. With any the task fails too.
    type: list
    elements: str
    default: []
  skipped_tags:
    description: Those of the run. The task fails if one names a stage whose objects it would remove.
    type: list
    elements: str
    default: []
  wait_timeout:
    description: Seconds for each wait.
    type: float
    default: 600
"""

RETURN = r"""
steps: {description: "The changes, in their order.", returned: always, type: list}
left: {description: "What stays, each with C(object) and C(reason).", returned: success, type: list}
"""

from ..module_utils.consent import LEFT_OUT_OPTION
from ..module_utils.kube.module import ClusterModule
from ..module_utils.stack.removal.execution import remove_stack


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "node_selector": {"type": "str"},
            "left_out_nodes": LEFT_OUT_OPTION,
            "skipped_tags": {"type": "list", "elements": "str", "default": []},
            "wait_timeout": {"type": "float", "default": 600},
        }
    )
    module.run_on_cluster(lambda cluster: remove_stack(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
