"""Has the nodes that join later follow the nodes of their kind into a pool.

NFD may not give a node role, so the pool is switched to a label of ours, which its members get beforehand.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ...gpu.node_labels import NFD
from ...kube.client import Cluster
from ...kube.custom_resources import Change, apply_changes, labelling
from ...kube.kinds import MACHINE_CONFIG_POOL, MACHINE_SET, NODE, Object
from ...kube.objects import dig, is_control_plane, is_ours, labels_of, name_of
from ...kube.ownership import gitops_owner, is_rendered
from ...kube.selectors import label_selector
from ...wording import listing
from ..later_nodes.kinds import kinds_of, name_of_kind
from ..later_nodes.node_rules import POOL_LABEL, POOLS, NodeRules
from ..pools import MASTER, WORKER, pools_selecting
from .gpu_pool import gpu_pool_name, new_pool, role_label
from .request import Options

OPPOSITES = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}


def _selects_by_rule(pool: Object) -> bool:
    return bool(dig(pool, "spec", "nodeSelector", "matchLabels", POOL_LABEL))


def _own_selector(switched: Object, pools: Collection[Object]) -> Object:
    """It leaves out what the site's pools select by a single label, since a node in two is no longer updated."""
    name, kept = name_of(switched), dig(switched, "spec", "nodeSelector", "matchExpressions", default=[])
    others = (pool for pool in pools if name_of(pool) not in (name, MASTER, WORKER) and not _selects_by_rule(pool))
    selectors = (label_selector(dig(pool, "spec", "nodeSelector", default={})).requirements for pool in others)
    expressions = [
        {"key": key, "operator": OPPOSITES[operator], **({"values": sorted(values)} if values else {})}
        for key, operator, values in (own[0] for own in selectors if len(own) == 1)
    ]
    expressions = [*kept, *(each for each in expressions if each not in kept)]
    return {"matchLabels": {role_label(name): None, POOL_LABEL: name}, "matchExpressions": expressions or None}


def _is_served_otherwise(cluster: Cluster, pool: Object) -> bool:
    selector = label_selector(dig(pool, "spec", "nodeSelector", default={}))
    given = (
        dig(own, "spec", "template", "spec", "metadata", "labels", default={}) for own in cluster.items(MACHINE_SET)
    )
    return any(each.key.startswith(NFD) for each in selector.requirements) or any(map(selector.matches, given))


def _switch(pool: Object, pools: Collection[Object], members: Collection[Object]) -> tuple[list[Change], Change]:
    name = name_of(pool)
    selector = Change(MACHINE_CONFIG_POOL, pool, {"nodeSelector": _own_selector(pool, pools)}, exists=True)
    return [labelling(node, {POOL_LABEL: name}) for node in members], selector


def _why_not_switched(pool: Object, members: Collection[Object], others: Mapping[str, Object], is_draft: bool) -> str:
    name = name_of(pool)
    # Git could not give the members their label first, and without it they would leave the pool and reboot.
    if is_draft or is_rendered(MACHINE_CONFIG_POOL, pool):
        return "the pool comes from the playbook render. Give such a node its role in the MachineSet"
    selects_role = dig(pool, "spec", "nodeSelector", "matchLabels") == {role_label(name): ""}
    if not (is_ours(pool) and selects_role) or gitops_owner(pool):
        return "the pool is the site's own. Give such a node its labels in the MachineSet"
    if labelled := [node for node in others if labels_of(others[node]).get(POOL_LABEL) == name]:
        return f"{listing(labelled)} would be moved and rebooted for the label {POOL_LABEL}. Take that off"
    # The operator updates no node that is in two pools, and would begin to once it is in one.
    with_role = (node for node in others if role_label(name) in labels_of(others[node]))
    if torn := [node for node in with_role if not is_control_plane(others[node])]:
        return f"{listing(torn)} is in another pool too, and would be rebooted for that. Take it out of one"
    # NFD would put back a label that it has given, and the node would then be in neither pool.
    if moved := [name_of(node) for node in members if labels_of(node).get(POOL_LABEL, name) != name]:
        return f"{listing(moved)} has the label {POOL_LABEL} of another pool"
    return ""


def _kinds(
    rules: NodeRules, name: str, members: Collection[Object], others: Mapping[str, Object]
) -> tuple[dict[str, dict[str, str]], list[str]]:
    kinds, warnings = dict(rules.stored.kinds), []
    for kind in sorted(set().union(*map(kinds_of, members))):
        elsewhere = [other for other, node in others.items() if kind in kinds_of(node)]
        kinds[kind] = {} if elsewhere else {POOL_LABEL: name}
        if elsewhere:
            warnings.append(
                f"The pool {name} has nodes with the {name_of_kind(kind)}, but not {listing(elsewhere)}. So a node "
                "that joins later with it stays a plain worker until a run is for it."
            )
    return kinds, list(dict.fromkeys(warnings))


def admit_later_nodes(
    cluster: Cluster, options: Options, result: Mapping[str, Any], check_mode: bool
) -> dict[str, Any]:
    """`result` is the rollout's for the GPU pool. Returns it with what this adds."""
    pools = list(cluster.items(MACHINE_CONFIG_POOL))
    name = gpu_pool_name(list(map(name_of, pools)), options.gpu_pool)
    pool = next((pool for pool in pools if name_of(pool) == name), new_pool(name))
    if not (planned := [own for own in result["pools"] if own["name"] == name]):
        return dict(result)
    nodes = {name_of(node): node for node in cluster.items(NODE)}
    inside = {node for node in nodes if pools_selecting(nodes[node], pools) == [name]}
    inside.update(node["name"] for node in planned[0]["nodes"] if check_mode)
    members = [node for own, node in nodes.items() if own in inside]
    others = {own: node for own, node in nodes.items() if own not in inside}
    must_switch = not _selects_by_rule(pool)
    if must_switch and (inside.intersection(options.left_out_nodes) or _is_served_otherwise(cluster, pool)):
        return dict(result)
    if must_switch and (reason := _why_not_switched(pool, members, others, cluster.is_draft)):
        warning = f"A node that joins later enters the pool {name} only with a run: {reason}."
        return {**result, "warnings": [*result["warnings"], warning]}

    rules = NodeRules.read(cluster, POOLS, nodes.values(), check_mode)
    kinds, warnings = _kinds(rules, name, members, others)
    kinds = rules.sparing(kinds, (node for own, node in nodes.items() if own in options.left_out_nodes))
    joining = result["missing_nodes"] if check_mode else []
    changes = rules.change(kinds, nodes.values(), joining=dict.fromkeys(joining, ()))
    written = list(map(str, changes))
    has_kinds = {POOL_LABEL: name} in kinds.values()
    # A plan cannot know the kind of a pool's first node.
    if joining and not (members or has_kinds or rules.obstacle):
        has_kinds, written = True, [f"NodeFeatureRule {rules.item['metadata']['namespace']}/{POOLS.name}"]
    if must_switch and has_kinds and not rules.obstacle:
        labels, selector = _switch(pool, pools, members)
        changes = [*labels, *changes, selector]
        written.append(f"select the nodes of the pool {name} by the label {POOL_LABEL}")
    diff = apply_changes(cluster, changes, check_mode)["diff"]
    return {
        **result,
        "changed": result["changed"] or bool(written),
        "written": [*result["written"], *written],
        "diff": [*result["diff"], *diff],
        "warnings": [*result["warnings"], *warnings, *rules.warnings(kinds)],
    }
