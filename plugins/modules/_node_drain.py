#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _node_drain
short_description: (private) Drain worker nodes, then delete them or give them back
version_added: 0.1.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - Forecasts the drain as M(gpufleet.openshift.drain_info) does, cordons the nodes and evicts all their pods side by
    side, trying each refused one again. It never deletes a pod or touches a budget.
  - A drain that does not finish puts the cordon back as it was. That earlier state is kept in the Node's annotation
    C(gpufleet.openshift/drain), so any later run can finish or undo this one.
  - Leaves a node untouched if its drain would lose data, unless O(discard_data) covers it.
  - Refuses control-plane nodes and, for a removal, machines that a Machine or a BareMetalHost owns.
  - A node's failure does not fail the task or stop the others. Look at RV(nodes[].ok). One that does not exist is fine.
options:
  nodes:
    description: The nodes.
    type: list
    elements: dict
    required: true
    suboptions:
      name: {description: The name of the Node., type: str, required: true}
      mac: {description: "Its machine's MAC, by which a BareMetalHost is recognised.", type: raw}
  state:
    description: What becomes of the nodes.
    type: str
    default: drained
    choices:
      drained: Cordoned, with only DaemonSet, static and finished pods left.
      restored: A node that was drained for O(purpose) is waited for until it is Ready, and gets its earlier cordon.
      deleted: A drained node is waited for until it is no longer Ready, which shows that it is off, and is deleted.
  purpose:
    description: What the drain is for.
    type: str
    choices: [removal, maintenance]
    default: maintenance
  drain_check:
    description:
      - Whether a node is left untouched when the forecast says that its drain would not finish.
      - V(true), V(false) or the names of the Nodes for which it holds.
    type: raw
    default: true
  allow_not_ready:
    description:
      - Whether the evicted pods of a node that is not Ready count as gone. They may in truth still run.
      - V(true), V(false) or the names of the Nodes for which it holds.
    type: raw
    default: false
  discard_data:
    description:
      - Consent to drain a node that has claimed local PersistentVolumes, pods that nothing recreates, or C(emptyDir)
        data on disk outside the platform's namespaces, or of which that cannot be read.
      - V(true), V(false) or the names of the Nodes for which it holds.
    type: raw
    default: false
  rebooted:
    description: With O(state=restored), whether the node must also report another boot than the one it was drained in.
    type: bool
    default: false
  wait_timeout:
    description: Seconds to wait.
    type: float
    default: 900
"""

RETURN = r"""
nodes:
  description: One result for each of O(nodes), in that order.
  type: list
  contains:
    name: {description: The name of the Node., type: str}
    ok: {description: Whether it is in the state asked for., type: bool}
    reason: {description: Why it is not., type: str}
    verdict: {description: "The forecast of its drain: V(drainable), V(blocked) or V(unknown).", type: str}
    registered: {description: Whether the Node existed., type: bool}
    actions: {description: "What was done or, in check mode, would be.", type: list}
    costs: {description: "What is lost, such as local volumes and pods with no controller.", type: list}
"""

from ..module_utils.consent import CONSENT_OPTION
from ..module_utils.kube.module import ClusterModule
from ..module_utils.machines.removal.node_drain import node_drain
from ..module_utils.machines.targets import TARGETS_OPTION


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    module = module_type(
        {
            "nodes": TARGETS_OPTION,
            "state": {"type": "str", "choices": ["drained", "restored", "deleted"], "default": "drained"},
            "purpose": {"type": "str", "choices": ["removal", "maintenance"], "default": "maintenance"},
            "drain_check": {"type": "raw", "default": True},
            "allow_not_ready": CONSENT_OPTION,
            "discard_data": CONSENT_OPTION,
            "rebooted": {"type": "bool", "default": False},
            "wait_timeout": {"type": "float", "default": 900},
        }
    )
    module.run_on_cluster(lambda cluster: node_drain(cluster, module.params, module.check_mode))


if __name__ == "__main__":
    main()
