#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: drain_info
short_description: Forecast whether drains would finish
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes.info
description:
  - Reads the cluster once and simulates each drain to its end, with the rules of the Eviction API, the controllers
    and the scheduler. A budget comes back only when a replacement pod would be made, fit elsewhere and be Ready.
  - It sends no eviction, not even a dry run, and needs only read access.
  - Give one of O(nodes), O(label_selector) and O(pools). Without any, every node is judged.
options:
  nodes:
    description: The names of the nodes.
    type: list
    elements: str
  label_selector:
    description: Selects the nodes, as C(oc get nodes -l) does.
    type: str
  pools:
    description: MachineConfigPools, whose nodes are taken in the order in which the operator updates them.
    type: list
    elements: str
  purpose:
    description: What the drains are for. The default is V(rollout) with O(pools), and otherwise V(drain).
    type: str
    choices:
      drain: Each node is judged as if it alone were drained, or each group of O(concurrent) nodes.
      rollout: The nodes are drained in turn, and each returns before the next starts. Pools run side by side.
      removal: The nodes are drained in turn, and none returns.
  concurrent:
    description:
      - How many nodes are drained at once, as a number, a percentage or V(all).
      - The default is a pool's C(maxUnavailable), and otherwise 1.
    type: raw
"""

EXAMPLES = r"""
- name: The worker pool could be rolled
  gpufleet.openshift.drain_info:
    pools: [worker]
  register: drains
  failed_when: drains is failed or not drains.safe

- name: It is known whether the cluster can do without two nodes
  gpufleet.openshift.drain_info:
    nodes: [gpu-1.ocp4.example.com, gpu-2.ocp4.example.com]
    purpose: removal
"""

RETURN = r"""
safe:
  description: Whether every node is V(drainable).
  returned: success
  type: bool
nodes:
  description: The forecast for each node, in the order of the drains.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The name of the Node., type: str}
    verdict: {description: "V(drainable), V(blocked) or V(unknown).", type: str}
    blockers:
      description: The pods that would stay. For V(unknown), those that may.
      type: list
      elements: dict
      contains:
        reason: {description: "The kind of cause, such as V(unhealthy-pod) or V(no-room).", type: str}
        pod: {description: The pod as C(namespace/name)., type: str}
        budget: {description: Its PodDisruptionBudget as C(namespace/name)., type: str}
        message: {description: "Pod, budget, cause and remedy in words.", type: str}
        remedy: {description: The remedy alone., type: str}
        because_of: {description: The other pods behind the cause., type: list, elements: str}
        certain: {description: False for what cannot be judged or read., type: bool}
    warnings:
      description: What the drain would cost. The keys are those of RV(nodes[].blockers).
      type: list
      elements: dict
"""

from ..module_utils.cluster.drain.request import DRAIN, REMOVAL, ROLLOUT, drain_info
from ..module_utils.kube.module import ClusterModule


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "nodes": {"type": "list", "elements": "str"},
            "label_selector": {"type": "str"},
            "pools": {"type": "list", "elements": "str"},
            "purpose": {"type": "str", "choices": [DRAIN, ROLLOUT, REMOVAL]},
            "concurrent": {"type": "raw"},
        }
    )
    module.run_on_cluster(lambda cluster: drain_info(cluster, module.params))


if __name__ == "__main__":
    main()
