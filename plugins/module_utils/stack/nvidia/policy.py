"""Plans the ClusterPolicy or the GPUCluster and, where cards need different drivers, the NVIDIADriver resources."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...cluster.later_nodes.node_rules import CLASS_LABEL, DRIVER_CLASSES, NodeRules
from ...cluster.operators import GPU_OPERATOR, namespace_of
from ...consent import CONSENT_OPTION, LEFT_OUT_OPTION, refuse_if_left_out
from ...errors import GpuFleetError
from ...gpu.catalogue import CATALOGUE_OPTION, Catalogue
from ...kube.client import Cluster
from ...kube.custom_resources import Change, labelling, plan_change, schema_of
from ...kube.kinds import CLUSTER_POLICY, GPU_CLUSTER, NVIDIA_DRIVER, SUBSCRIPTION, Object
from ...kube.merging import merge, overlay
from ...kube.objects import dig, is_ours, name_of
from ...kube.version import numbers_of
from ..dra import NvidiaSetup
from .driver_choice import DriverChooser
from .driver_classes import ClassPlanner, DriverClass, class_for, class_selected_by, read_classes
from .driver_rules import DRIVER_OPTIONS, LAST_BRANCH, DriverOptions, incompatibilities
from .driver_specs import (
    DEFAULT_TOLERATION,
    IMAGE_KEYS,
    Driver,
    driver_for,
    pin_of,
    render_problems,
    shared_driver,
    specs_by_name,
)
from .gpu_cluster import check_allocation, plan_gpu_cluster, policy_of, refuse_old_drivers
from .labels import takes_driver
from .later_drivers import class_rules
from .nodes import DriverNode, driver_nodes, running_branches
from .release import Release

_CLASS_OPTIONS = {
    "name": {"type": "str", "required": True},
    "models": {"type": "list", "elements": "str", "required": True},
    "spec": {"type": "dict", "default": {}},
    **DRIVER_OPTIONS,
}
_NODE_OPTIONS = {"name": {"type": "str", "required": True}, "model": {"type": "str"}}
DRIVER_ARGUMENTS = {
    "nodes": {"type": "list", "elements": "dict", "default": [], "options": _NODE_OPTIONS},
    "driver": {"type": "dict", "default": {}, "options": DRIVER_OPTIONS},
    "driver_classes": {"type": "list", "elements": "dict", "default": [], "options": _CLASS_OPTIONS},
    "restart_drivers": CONSENT_OPTION,
    "force_eviction": CONSENT_OPTION,
    "drain_check": {"type": "bool", "default": True},
    "wait_timeout": {"type": "int", "default": 1800},
    "left_out_nodes": LEFT_OUT_OPTION,
    "catalogue": CATALOGUE_OPTION,
}


@dataclass(frozen=True)
class Plan:
    changes: list[Change]
    policy: Change
    nodes: list[DriverNode]
    before: dict[str, Driver]  # by node; missing where the operator installs none
    after: dict[str, Driver]
    chooser: DriverChooser
    namespace: str
    warnings: Sequence[str] = ()
    gpu_cluster: Change | None = None  # written in place of `policy`

    def changes_driver(self, node: str) -> bool:
        old, new = (
            driver and (driver.resource, driver.pod_settings(self.chooser.release))
            for driver in (self.before.get(node), self.after.get(node))
        )
        return old != new


def keeping_default_toleration(settings: Object, policy: Object | None) -> Object:
    """The operands tolerate the usual GPU taint only until the policy lists tolerations of its own."""
    if dig(settings, "daemonsets", "tolerations") and not dig(policy, "spec", "daemonsets", "tolerations"):
        own = merge([DEFAULT_TOLERATION], settings["daemonsets"]["tolerations"], "tolerations")
        return {**settings, "daemonsets": {**settings["daemonsets"], "tolerations": own}}
    return settings


def _with_driver(policy: Change, settings: Object) -> Change:
    return replace(policy, settings=overlay(policy.settings, {"driver": settings})) if settings else policy


def _still_shared(policy: Change, classes: Sequence[DriverClass], chooser: DriverChooser) -> bool:
    """Classes that only limit the branch are not needed while the ClusterPolicy's driver is within their limits."""
    shared = Driver("", shared_driver(policy.after))

    def suits(entry: DriverClass) -> bool:
        limit = entry.options.max_branch
        has_its_spec = merge(shared.spec, entry.spec) == shared.spec
        has_its_settings = has_its_spec and entry.options == DriverOptions(max_branch=limit)
        return has_its_settings and not (limit and chooser.exceeds(shared, limit))

    is_shared = policy.exists and not dig(policy.after, "driver", "useNvidiaDriverCRD")
    return is_shared and any(entry.options.max_branch for entry in classes) and all(map(suits, classes))


def _with_gdrcopy_variable(policy: Change, classes: Iterable[Change], release: Release) -> Change:
    """In these releases the device plugin needs a variable to expose GDRCopy. Later ones detect the module."""
    is_affected = (25, 10) <= numbers_of(release.version) < (26, 3, 3)
    needs_variable = is_affected and not dig(policy.after, "gdrcopy", "enabled")
    named = [entry["name"] for entry in dig(policy.after, "devicePlugin", "env", default=())]
    if not needs_variable or "GDRCOPY_ENABLED" in named or not any(dig(c.after, "gdrcopy", "enabled") for c in classes):
        return policy
    told = {"devicePlugin": {"env": [{"name": "GDRCOPY_ENABLED", "value": "true"}]}}
    return replace(policy, settings=overlay(policy.settings, told))


def _is_pinned_for_old_cards(policy: Change, classes: Sequence[DriverClass], nodes: Sequence[DriverNode]) -> bool:
    """Whether every working node has a branch limit, which explains the pin. Other cards then need not keep it."""
    own = [class_for(node, classes) for node in nodes if node.is_working]
    is_named = dig(policy.settings, "driver", "version") or dig(policy.before, "driver", "useNvidiaDriverCRD")
    return bool(own) and all(entry and entry.options.max_branch for entry in own) and not is_named


def plan_policy(
    cluster: Cluster,
    setup: NvidiaSetup,
    params: Mapping[str, Any],
    release: Release,
    check_mode: bool,
    upgrade_to: str = "",
) -> Plan:
    examples, options = params["examples"] or {}, DriverOptions.read(params["driver"])
    catalogue, namespace = Catalogue(params.get("catalogue")), namespace_of(cluster, GPU_OPERATOR)
    classes = read_classes(params["driver_classes"] or (), catalogue)
    nodes = driver_nodes(cluster, params["nodes"] or (), catalogue, namespace)
    chooser = DriverChooser(release, upgrade_to, running_branches(nodes))
    resources = list(cluster.items(NVIDIA_DRIVER))
    check_allocation(cluster, setup, params)
    live, gpu_cluster = setup.policy or setup.gpu_cluster, None
    example, schema = examples.get("ClusterPolicy") or {}, schema_of(cluster, CLUSTER_POLICY, check_mode)
    if setup.will_have_gpu_cluster(params.get("allocation")):
        gpu_cluster = plan_gpu_cluster(cluster, live, params, release, check_mode)
        policy = policy_of(gpu_cluster)
    else:
        settings = keeping_default_toleration(params["spec"] or {}, live or example)
        policy = plan_change(CLUSTER_POLICY, schema, live, example, settings)
    # Under a GPUCluster of the site's own, the nodes may bring their driver themselves.
    needs_driver = gpu_cluster and not resources and is_ours(gpu_cluster.item)
    if _still_shared(policy, classes, chooser):
        classes, options = [], replace(options, max_branch=min(filter(None, (c.options.max_branch for c in classes))))
    by_resource = dig(policy.after, "driver", "useNvidiaDriverCRD")
    changes, membership = [], {}
    if classes or needs_driver or (by_resource and resources and all(map(class_selected_by, resources))):
        planner = ClassPlanner(chooser, policy, resources, nodes)
        membership = {node.name: planner.class_of(node, classes) for node in nodes}
        class_schema, start = schema_of(cluster, NVIDIA_DRIVER, check_mode), examples.get("NVIDIADriver") or {}
        pin, drops_pin = pin_of(policy.after.get("driver") or {}), _is_pinned_for_old_cards(policy, classes, nodes)
        for entry in planner.all_classes(classes, options):
            members = [node for node in nodes if membership[node.name] == entry.name]
            own_pin = {} if drops_pin and not entry.options.max_branch else pin
            changes.append(planner.change(entry, members, class_schema, start, own_pin))
        unpinned = dict.fromkeys(IMAGE_KEYS) if drops_pin else {}
        policy = _with_driver(policy, {"useNvidiaDriverCRD": True, **unpinned})
        policy = _with_gdrcopy_variable(policy, changes, release)
    elif not by_resource:
        present = Driver("", shared_driver(policy.after))
        policy = _with_driver(policy, chooser.driver_settings(options, present, is_new=not live))
    elif options != DriverOptions():
        raise GpuFleetError(
            "NVIDIADriver resources decide this cluster's drivers, so set the driver in those (driver_classes)."
        )
    if not gpu_cluster:
        policy = plan_change(CLUSTER_POLICY, schema, live, example, policy.settings)
    old = specs_by_name(resources)
    new = old | {name_of(change.item): change.after for change in changes}
    before, after = {}, {}
    for node in (node for node in nodes if not node.live or takes_driver(node.live)):
        labels = {**node.labels, CLASS_LABEL: membership[node.name]} if membership else node.labels
        if live and node.live and (driver := driver_for(node.labels, policy.before, old)):
            before[node.name] = driver
        if driver := driver_for(labels, policy.after, new):
            after[node.name] = driver
    _refuse_unrenderable([*changes, policy], release)
    if gpu_cluster:
        refuse_old_drivers(
            {name: chooser.branch_of(new.version) for name, new in after.items() if new != before.get(name)}
        )
    left_out, rule, warnings = params["left_out_nodes"] or (), list[Change](), list[str]()
    if changes:
        rules = NodeRules.read(cluster, DRIVER_CLASSES, (node.live for node in nodes if node.live), check_mode)
        members_now = [(node, membership[node.name]) for node in nodes if node.live or (check_mode and not upgrade_to)]
        existing = list(map(class_selected_by, resources))
        rule, warnings = class_rules(rules, classes, existing, members_now, left_out, catalogue)
    moves = [
        labelling(node.live, {CLASS_LABEL: membership[node.name]})
        for node in nodes
        if membership and node.live and node.name not in left_out
    ]
    # The rule comes before the moves, or NFD would move those nodes back.
    in_order = [*changes, *rule, *moves, gpu_cluster or policy]
    return Plan(in_order, policy, nodes, before, after, chooser, namespace, warnings, gpu_cluster)


def plan_of_change(cluster: Cluster, policy: Change, release: Release, namespace: str) -> Plan:
    """For a change to the ClusterPolicy alone, which chooses no driver and moves no node."""
    nodes, resources = (
        driver_nodes(cluster, (), Catalogue(None), namespace),
        specs_by_name(cluster.items(NVIDIA_DRIVER)),
    )
    served = [node for node in nodes if node.live and takes_driver(node.live)]
    before, after = (
        {node.name: driver for node in served if (driver := driver_for(node.labels, spec, resources))}
        for spec in (policy.before, policy.after)
    )
    return Plan([policy], policy, nodes, before, after, DriverChooser(release, "", running_branches(nodes)), namespace)


def _refuse_unrenderable(changes: Iterable[Change], release: Release) -> None:
    """The operator would delete the running driver pods, and create no new ones."""
    for change in (change for change in changes if change.is_needed):
        is_policy = change.kind == CLUSTER_POLICY
        driver = driver_for({}, change.after, {}) if is_policy else Driver(name_of(change.item), change.after)
        if driver and (problems := list(render_problems(driver, release))):
            raise GpuFleetError(f"The operator could make no driver pod of {change}: {'; '.join(problems)}.")


def _judge(plan: Plan, node: DriverNode, new_operator: bool) -> Iterator[tuple[bool, str]]:
    """Yields whether each problem with the node's driver is fatal, and its text."""
    driver = plan.after[node.name]
    branch = plan.chooser.branch_of(driver.version)
    if node.card is None:
        present, default = plan.before.get(node.name), plan.chooser.release.default("DRIVER").get("version", "")
        # A new operator has another default driver, so an unpinned node's driver changes.
        is_same = present and (present.version or (None if new_operator else default)) == (driver.version or default)
        advice = "Give its model in gpu_node_gpus, and add that to gpu_catalogue if it is not there"
        if node.is_working and not is_same and (not branch or branch != node.running_branch):
            yield True, f"its card is unknown, and so is whether another branch of the driver knows it. {advice}"
        else:
            yield False, f"its card is unknown, and so is whether the driver fits. {advice}"
        return
    is_digest = driver.version.startswith("sha256:")
    judged = {**driver.spec, "version": str(branch) if is_digest and branch else driver.version}
    yield from ((True, problem) for problem in incompatibilities(node.card, judged, plan.chooser.release.version))
    if is_digest and not branch and node.card.family in LAST_BRANCH:
        yield (
            False,
            f"the driver's digest is not one of the operator's, so whether it knows the {node.card.name} is unknown",
        )


def refuse_incompatible_drivers(plan: Plan, named: Iterable[str], new_operator: bool = False) -> list[str]:
    """Judges the named nodes and those whose driver changes. Returns warnings for what cannot be judged."""
    names = set(named)
    concerned = [n for n in plan.nodes if n.name in plan.after and (n.name in names or plan.changes_driver(n.name))]
    doubts = [
        (is_fatal, f"{node.name}: {text}.") for node in concerned for is_fatal, text in _judge(plan, node, new_operator)
    ]
    if problems := [text for is_fatal, text in doubts if is_fatal]:
        raise GpuFleetError("\n".join(problems))
    return [text for _is_fatal, text in doubts]


def refuse_reaching_left_out(plan: Plan, changes: Iterable[Change], left_out: Iterable[str]) -> None:
    changing = [node.name for node in plan.nodes if node.is_working and plan.changes_driver(node.name)]
    refuse_if_left_out(changing, left_out, "This restarts drivers.")
    served = [node.name for node in plan.nodes if node.live]
    for change in (change for change in changes if change.exists and change.is_needed):
        if change.kind in (CLUSTER_POLICY, GPU_CLUSTER, SUBSCRIPTION):
            refuse_if_left_out(served, left_out, f"This changes {', '.join(change.patch['spec'])} in {change}.")
