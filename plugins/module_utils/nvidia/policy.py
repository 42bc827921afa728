"""The ClusterPolicy and, where cards need different drivers, the NVIDIADriver resources."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..addresses import host_name
from ..consent import CONSENT_OPTION, LEFT_OUT_OPTION, Consent, refuse_if_left_out
from ..errors import GpuFleetError
from ..hardware.catalogue import CATALOGUE_OPTION, Catalogue
from ..hardware.models import Model
from ..kube.client import Cluster
from ..kube.kinds import CLUSTER_POLICY, NODE, NVIDIA_DRIVER, SUBSCRIPTION, Object
from ..kube.objects import dig, labels_of, name_of
from ..olm.config import Change, apply_changes, labelling, oldest, plan_change, schema_of
from ..olm.settings import merge
from ..proof.node_gpus import card_of, labelled_vendors, offering_of
from ..tenancy.operator_writes import guard_cluster_policy
from .driver_rules import DRIVER_OPTIONS, DriverWish, incomplete_image, misfits, selected_driver
from .labels import refuse_during_upgrade

CLASS_LABEL, DEFAULT_CLASS = "gpufleet.openshift/driver-class", "default"
_CLASS_OPTIONS = {
    "name": {"type": "str", "required": True},
    "models": {"type": "list", "elements": "str", "required": True},
    "spec": {"type": "dict", "default": {}},
    **DRIVER_OPTIONS,
}
DRIVER_ARGUMENTS = {
    "driver": {"type": "dict", "default": {}, "options": DRIVER_OPTIONS},
    "driver_classes": {"type": "list", "elements": "dict", "default": [], "options": _CLASS_OPTIONS},
    "catalogue": CATALOGUE_OPTION,
    "restart_drivers": CONSENT_OPTION,
    "left_out_nodes": LEFT_OUT_OPTION,
}
# The ClusterPolicy's other sections that go into the driver's pods.
RESTARTING_SECTIONS = {"daemonsets", "gds", "gdrcopy"}
DEFAULT_TOLERATION = {"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}


@dataclass(frozen=True)
class DriverClass:
    name: str
    cards: Sequence[Model]
    wish: DriverWish
    spec: Object


@dataclass(frozen=True)
class GpuNode:
    """`live` is None for one that is still to join."""

    name: str
    card: Model | None
    live: Object | None


@dataclass(frozen=True)
class Plan:
    changes: list[Change]
    nodes: list[GpuNode]
    drivers: dict[str, Object]  # by node; missing where the operator installs none
    restarts: list[str]
    warnings: list[str]


def read_classes(entries: Iterable[Mapping[str, Any]], catalogue: Catalogue) -> list[DriverClass]:
    classes: list[DriverClass] = []
    for entry in entries:
        name = host_name(entry["name"])
        if unknown := [typed for typed in entry["models"] if not catalogue.fitting(typed)]:
            raise GpuFleetError(f"Driver class {name}: {', '.join(unknown)} is not a known GPU model.")
        cards = [card for typed in entry["models"] for card in catalogue.fitting(typed)]
        if name in (DEFAULT_CLASS, *(other.name for other in classes)):
            raise GpuFleetError(f"Driver class {name}: that name is taken.")
        for other in classes:
            if shared := [card.name for card in cards if card in other.cards]:
                raise GpuFleetError(f"The driver classes {other.name} and {name} both have the {shared[0]}.")
        classes.append(DriverClass(name, cards, DriverWish.read(entry), entry.get("spec") or {}))
    return classes


def gpu_nodes(cluster: Cluster, named: Iterable[Mapping[str, Any]], catalogue: Catalogue) -> list[GpuNode]:
    """The named nodes, and all others that the operator serves."""
    live = {name_of(node): node for node in cluster.items(NODE)}
    models = {name: None for name, node in live.items() if "nvidia" in labelled_vendors(node)}
    models |= {host_name(entry["name"]): entry.get("model") for entry in named}
    return [GpuNode(name, card_of(catalogue, live.get(name), model), live.get(name)) for name, model in models.items()]


def _class_of(node: GpuNode, classes: Sequence[DriverClass]) -> str:
    """A node whose card is unknown keeps the class that it has."""
    if node.card is None:
        return labels_of(node.live).get(CLASS_LABEL, DEFAULT_CLASS) if node.live else DEFAULT_CLASS
    return next((entry.name for entry in classes if node.card in entry.cards), DEFAULT_CLASS)


def _class_changes(
    cluster: Cluster, classes: Sequence[DriverClass], example: Object, check_mode: bool
) -> dict[str, Change]:
    if not example:
        raise GpuFleetError("This GPU Operator has no NVIDIADriver, so all cards share one driver. It came with 23.9.")
    schema = schema_of(cluster, NVIDIA_DRIVER, check_mode)
    live = {name_of(item): item for item in cluster.items(NVIDIA_DRIVER)}
    if foreign := [name for name, item in live.items() if not dig(item, "spec", "nodeSelector", CLASS_LABEL)]:
        raise GpuFleetError(
            f"NVIDIADriver {', '.join(foreign)} exists already, and selectors may not overlap. "
            "Either keep those and set no driver classes, or delete them."
        )
    changes = {}
    for entry in classes:
        name = f"gpufleet-{entry.name}"
        settings = {**entry.spec, **entry.wish.settings(dig(live.get(name, example), "spec", default={}))}
        settings["nodeSelector"] = {CLASS_LABEL: entry.name}
        start = {**example, "metadata": {"name": name}}
        changes[entry.name] = plan_change(NVIDIA_DRIVER, schema, live.get(name), start, settings)
    return changes


def _selected_drivers(cluster: Cluster, nodes: Sequence[GpuNode]) -> dict[str, Object]:
    """By the site's own NVIDIADriver resources."""
    specs = [item["spec"] for item in cluster.items(NVIDIA_DRIVER)]
    selected = {node.name: selected_driver(specs, labels_of(node.live) if node.live else {}) for node in nodes}
    return {name: spec for name, spec in selected.items() if spec is not None}


def _restarts_drivers(policy: Change) -> bool:
    patch = policy.patch["spec"]
    return bool((patch.get("driver") or {}).keys() - {"upgradePolicy"} or patch.keys() & RESTARTING_SECTIONS)


def keeping_default_toleration(settings: Object, policy: Object | None) -> Object:
    """The operands tolerate the usual GPU taint only until the policy lists tolerations of its own."""
    if dig(settings, "daemonsets", "tolerations") and not dig(policy, "spec", "daemonsets", "tolerations"):
        own = merge([DEFAULT_TOLERATION], settings["daemonsets"]["tolerations"], "tolerations")
        return {**settings, "daemonsets": {**settings["daemonsets"], "tolerations": own}}
    return settings


def plan_policy(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> Plan:
    examples, wish = params["examples"] or {}, DriverWish.read(params["driver"])
    catalogue = Catalogue(params.get("catalogue"))
    classes = read_classes(params["driver_classes"] or (), catalogue)
    nodes = gpu_nodes(cluster, params["nodes"] or (), catalogue)
    live = oldest(cluster.items(CLUSTER_POLICY))
    settings = keeping_default_toleration(params["spec"] or {}, live or examples.get("ClusterPolicy"))
    base = merge(dig(live or examples.get("ClusterPolicy"), "spec", "driver"), settings.get("driver") or {})
    if not classes and base.get("useNvidiaDriverCRD") and wish != DriverWish():
        raise GpuFleetError(
            "NVIDIADriver resources decide this cluster's drivers, so set the driver in those (driver_classes)."
        )
    if own := {"useNvidiaDriverCRD": True} if classes else wish.settings(base):
        settings = {**settings, "driver": {**(settings.get("driver") or {}), **own}}
    schema = schema_of(cluster, CLUSTER_POLICY, check_mode)
    policy = plan_change(CLUSTER_POLICY, schema, live, examples.get("ClusterPolicy") or {}, settings)
    driver = policy.after.get("driver") or {}
    changes, everyone = [policy], [node.name for node in nodes]
    restarts = everyone if live and _restarts_drivers(policy) else []
    if classes:
        all_classes = [*classes, DriverClass(DEFAULT_CLASS, (), wish, {})]
        by_class = _class_changes(cluster, all_classes, examples.get("NVIDIADriver") or {}, check_mode)
        membership = {node.name: _class_of(node, classes) for node in nodes}
        moves = {n.name: labelling(n.live, {CLASS_LABEL: membership[n.name]}) for n in nodes if n.live}
        drivers = {name: by_class[entry].after for name, entry in membership.items() if entry in by_class}
        changed = [entry for entry, change in by_class.items() if change.is_needed]
        restarts = restarts or [n for n, move in moves.items() if move.is_needed or membership[n] in changed]
        own_moves = [move for name, move in moves.items() if name not in (params["left_out_nodes"] or ())]
        changes = [*by_class.values(), *own_moves, policy]
    elif driver.get("useNvidiaDriverCRD"):
        drivers = _selected_drivers(cluster, nodes)
    else:
        drivers = dict.fromkeys(everyone, driver)
        if incomplete_image(driver):
            raise GpuFleetError("Set the driver's repository, image and version together, or its pods get no image.")
    drivers = drivers if driver.get("enabled", True) else {}
    working = {node.name for node in nodes if node.live and offering_of(node.live).allocatable}
    unknown = [node.name for node in nodes if node.card is None and drivers.get(node.name, {}).get("version")]
    warnings = [f"The cards of {', '.join(unknown)} are unknown, and so is whether the driver fits."] if unknown else []
    return Plan(changes, nodes, drivers, [name for name in restarts if name in working], warnings)


def refuse_misfits(plan: Plan, operator_version: str, concerned: Iterable[str]) -> None:
    names = set(concerned)
    problems = [
        f"{node.name}: {problem}."
        for node in plan.nodes
        if node.card and node.name in names and node.name in plan.drivers
        for problem in misfits(node.card, plan.drivers[node.name], operator_version)
    ]
    if problems:
        raise GpuFleetError("\n".join(problems))


def refuse_reaching_left_out(plan: Plan, changes: Iterable[Change], left_out: Iterable[str]) -> None:
    refuse_if_left_out(plan.restarts, left_out, "This restarts drivers.")
    served = [node.name for node in plan.nodes if node.live]
    for change in (change for change in changes if change.exists and change.is_needed):
        if change.kind in (CLUSTER_POLICY, SUBSCRIPTION):
            refuse_if_left_out(served, left_out, f"This changes {', '.join(change.patch['spec'])} in {change}.")


def ensure_policy(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    plan = plan_policy(cluster, params, check_mode)
    named = [host_name(entry["name"]) for entry in params["nodes"] or ()]
    refuse_misfits(plan, params["operator_version"] or "", [*named, *plan.restarts])
    guarded = guard_cluster_policy(cluster, next(each for each in plan.changes if each.kind == CLUSTER_POLICY), params)
    changes = [guarded.change if each.kind == CLUSTER_POLICY else each for each in plan.changes]
    # The owner's patch is more use than a request for consent.
    apply_changes(cluster, changes, check_mode=True)
    if plan.restarts:
        refuse_during_upgrade(node.live for node in plan.nodes if node.live)
    refuse_reaching_left_out(plan, changes, params["left_out_nodes"] or ())
    if lacking := Consent.parse(params["restart_drivers"], "restart_drivers").lacking(plan.restarts):
        raise GpuFleetError(
            f"This restarts the driver on {', '.join(lacking)}, which ends the GPU pods there. "
            "Consent with restart_drivers (in the role: nvidia_operator_restart_drivers).",
            restarts=plan.restarts,
        )
    guarded.record(cluster, check_mode)
    warnings = [*plan.warnings, *guarded.warnings]
    return {**apply_changes(cluster, changes, check_mode), "restarts": plan.restarts, "warnings": warnings}
