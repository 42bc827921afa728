"""The taint of a GPU node that joins while no playbook runs."""

from __future__ import annotations

from collections.abc import Collection

from ...cluster.later_nodes.kinds import any_kind, kinds_of, kinds_of_card
from ...cluster.later_nodes.node_rules import NodeRules
from ...gpu.models import MODELS
from ...kube.custom_resources import Change
from ...kube.objects import dig, full_name
from .gpu_stack import GpuStack, serves_vms
from .taints import TAINTS


def _kinds_of_vendor(vendor: str, stack: GpuStack, rules: NodeRules) -> set[str]:
    """AMD's go by id, since a device of any class may be a CPU's own graphics."""
    if vendor == "nvidia":
        return {any_kind(vendor)}
    known = (kinds_of_card(model) for model in MODELS if model.vendor == vendor)
    present = (kinds_of(stack.nodes[name]) for name in stack.nodes_of(vendor))
    return {kind for kind, values in rules.stored.kinds.items() if TAINTS[vendor]["key"] in values}.union(
        *known, *present
    )


def taint_rule(
    rules: NodeRules,
    stack: GpuStack,
    vendors: Collection[str],
    tainting: Collection[str],
    joining: Collection[str],
    left_out: Collection[str],
) -> tuple[list[Change], list[str]]:
    """Returns the change and warnings. The run taints `tainting`, and is still to add `joining`."""
    warnings, kinds = [], {}
    for vendor in sorted(vendors):
        has_vm_hosts = any(serves_vms(stack.nodes[name]) for name in stack.nodes_of(vendor))
        if has_vm_hosts or (vendor == "nvidia" and dig(stack.policy, "spec", "sandboxWorkloads", "enabled")):
            warnings.append(
                f"A node that joins later gets the taint {TAINTS[vendor]['key']} only with the next run, since its "
                "cards may be meant for VMs."
            )
        else:
            taint = {TAINTS[vendor]["key"]: TAINTS[vendor]["value"]}
            kinds |= dict.fromkeys(_kinds_of_vendor(vendor, stack, rules), taint)
    kinds = rules.sparing(kinds, (node for name, node in stack.nodes.items() if name in left_out))
    taints = {name: TAINTS[stack.vendors[name]] for name in tainting}
    wanted = {name: rules.given_to(stack.nodes[name], {t["key"]: t["value"]}) for name, t in taints.items()}
    changes = rules.change(kinds, stack.nodes.values(), wanted, dict.fromkeys(joining, ()))
    if kinds and rules.instance and not rules.obstacle and not dig(rules.instance, "spec", "enableTaints"):
        warnings.append(
            f"A node that joins later gets its taint only once NodeFeatureDiscovery {full_name(rules.instance)} has "
            "spec.enableTaints, which the nfd stage sets where it may."
        )
    return changes, [*warnings, *rules.warnings(kinds)]
