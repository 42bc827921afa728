"""The taint of a GPU node that joins while no playbook runs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from ...cluster.later_nodes.kinds import any_kind, kinds_of, kinds_of_card
from ...cluster.later_nodes.node_rules import TAINT_RULE, NodeRules
from ...gpu.models import MODELS
from ...kube.client import Cluster
from ...kube.custom_resources import Change
from ...kube.kinds import MACHINE_SET
from ...kube.objects import dig, full_name
from ...machines.machine_sets.machine_api import NAMESPACE
from .gpu_stack import GpuStack, serves_vms
from .machine_taints import foreseen_changes, tainting_changes
from .taints import TAINTS


def _taint_of(vendor: str) -> dict[str, str]:
    return {TAINTS[vendor]["key"]: TAINTS[vendor]["value"]}


def _kinds_of_vendor(vendor: str, stack: GpuStack, rules: NodeRules) -> set[str]:
    """AMD's go by id, since a device of any class may be a CPU's own graphics."""
    if vendor == "nvidia":
        return {any_kind(vendor)}
    known = (kinds_of_card(model) for model in MODELS if model.vendor == vendor)
    present = (kinds_of(stack.nodes[name]) for name in stack.nodes_of(vendor))
    return {kind for kind, values in rules.stored.kinds.items() if TAINTS[vendor]["key"] in values}.union(
        *known, *present
    )


def _may_serve_vms(vendor: str, stack: GpuStack) -> bool:
    is_enabled = vendor == "nvidia" and dig(stack.policy, "spec", "sandboxWorkloads", "enabled")
    return bool(is_enabled) or any(serves_vms(stack.nodes[name]) for name in stack.nodes_of(vendor))


@dataclass(frozen=True)
class LaterTaints:
    """The run taints the nodes `tainting`, and is still to add `joining`."""

    stack: GpuStack
    tainting: Collection[str]
    joining: Collection[str]
    left_out: Collection[str]

    def plan(self, cluster: Cluster, vendors: Collection[str], check_mode: bool) -> tuple[list[Change], list[str]]:
        """Returns the changes and warnings. The operands of `vendors` tolerate the taint."""
        stack, rules = self.stack, NodeRules.read(cluster, TAINT_RULE, self.stack.nodes.values(), check_mode)
        doubtful = sorted(vendor for vendor in vendors if _may_serve_vms(vendor, stack))
        warnings = [
            f"A node that joins later gets the taint {TAINTS[vendor]['key']} only with the next run, since its cards "
            "may be meant for VMs."
            for vendor in doubtful
        ]
        served = set(vendors).difference(doubtful)
        kinds = {kind: _taint_of(vendor) for vendor in served for kind in _kinds_of_vendor(vendor, stack, rules)}
        kinds = rules.sparing(kinds, (node for name, node in stack.nodes.items() if name in self.left_out))
        wanted = {name: rules.given_to(stack.nodes[name], _taint_of(stack.vendors[name])) for name in self.tainting}
        changes = rules.change(kinds, stack.nodes.values(), wanted, dict.fromkeys(self.joining, ()))
        if in_sets := served.difference(map(stack.vendors.get, self.left_out)):
            sets = list(cluster.items(MACHINE_SET, NAMESPACE))
            changes += [*tainting_changes(sets, in_sets), *foreseen_changes(sets, self.joining, max(in_sets))]
        # A plan comes before the nfd stage has turned that on.
        is_off = rules.instance and not dig(rules.instance, "spec", "enableTaints") and not check_mode
        if kinds and rules.instance and is_off and not rules.obstacle:
            warnings.append(
                f"NFD taints a node that joins later only once NodeFeatureDiscovery {full_name(rules.instance)} has "
                "spec.enableTaints. The nfd stage sets that unless GitOps owns it or a rule of yours has taints."
            )
        return changes, [*warnings, *rules.warnings(kinds)]
