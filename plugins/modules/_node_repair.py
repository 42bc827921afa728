#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: _node_repair
short_description: (private) Take a node out for the repair of its GPUs, and give it back
version_added: 0.2.0
author: The gpufleet.openshift maintainers
extends_documentation_fragment:
  - gpufleet.openshift.connection
  - gpufleet.openshift.cluster
  - gpufleet.openshift.attributes
description:
  - Does the cluster's part of the playbook C(repair). The node's provider switches the machine and swaps its cards.
  - The action and the evidence are kept in the Node's annotation C(gpufleet.openshift/repair), so that any later run
    can finish this one.
  - A node's failure does not fail the task or stop the others. Look at RV(nodes[].ok).
options:
  nodes:
    description: The nodes to repair.
    type: list
    elements: dict
    required: true
    suboptions:
      name: {description: Its Node., type: str, required: true}
      can_power: {description: Whether its provider can switch it off and on., type: bool, default: false}
      can_swap: {description: Whether its provider can swap a card., type: bool, default: false}
      plan: {description: "For V(out), what V(assessed) has returned for it.", type: dict}
      was_started: {description: "For V(ready), whether it must report a new boot.", type: bool, default: false}
      problem: {description: "For V(checked), why it does not offer its GPUs.", type: str}
  state:
    description: The part of the repair.
    type: str
    required: true
    choices:
      assessed: Its cards are checked, and RV(nodes[].plan) says what to do. Nothing changes.
      out: It is cordoned with the record and, unless the plan says otherwise, drained.
      ready: It is waited for until it is Ready.
      checked: Its cards are checked again. With a fault it stays out, and the record has the new evidence.
      finished: It has its earlier cordon state, and no record.
  action:
    description: For V(assessed). V(auto) is what the verdict calls for; the others are V(reboot) and V(maintenance).
    type: str
    default: auto
  drain_check:
    description: As for M(gpufleet.openshift._node_drain).
    type: raw
    default: true
  discard_data:
    description: As for M(gpufleet.openshift._node_drain).
    type: raw
    default: false
  health_timeout:
    description: Seconds that the vendor's tools may take on a node.
    type: int
    default: 60
  wait_timeout:
    description: Seconds to wait for the drain, or for the node.
    type: float
    default: 900
"""

RETURN = r"""
nodes:
  description: How the repair of each node stands, by its C(name).
  type: list
  contains:
    ok: {description: Whether its repair can go on., type: bool}
    reason: {description: Why it cannot., type: str}
    actions: {description: "What was done or, in check mode, would be.", type: list}
    plan: {description: "The C(action), and the C(faults) that call for it.", type: dict}
    health: {description: Its result as M(gpufleet.openshift.gpu_health_info) gives it., type: dict}
"""

from ..module_utils.consent import CONSENT_OPTION
from ..module_utils.insight.repair.operation import Repair
from ..module_utils.kube.module import ClusterModule


def main(module_type: type[ClusterModule] = ClusterModule) -> None:
    node = {
        "name": {"type": "str", "required": True},
        **{switch: {"type": "bool", "default": False} for switch in ("can_power", "can_swap", "was_started")},
        "plan": {"type": "dict"},
        "problem": {"type": "str"},
    }
    module = module_type(
        {
            "nodes": {"type": "list", "elements": "dict", "required": True, "options": node},
            "state": {"type": "str", "required": True, "choices": ["assessed", "out", "ready", "checked", "finished"]},
            "action": {"type": "str", "default": "auto"},
            "drain_check": {"type": "raw", "default": True},
            "discard_data": CONSENT_OPTION,
            "health_timeout": {"type": "int", "default": 60},
            "wait_timeout": {"type": "float", "default": 900},
        }
    )
    module.run_on_cluster(lambda cluster: Repair(cluster, module.params, module.check_mode).run())


if __name__ == "__main__":
    main()
