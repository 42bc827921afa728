"""The NodeFeatureDiscovery, and the rules that its settings make necessary."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...cluster.later_nodes.node_rules import FIRST_WITH_RULES, FIRST_WITH_TAINTS, TAINT_RULE
from ...consent import refuse_if_left_out
from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...gpu.node_labels import labelled_vendors
from ...kube.client import Cluster
from ...kube.custom_resources import Change, apply_changes, oldest, plan_change, schema_of
from ...kube.kinds import NFD_INSTANCE, NFD_RULE, NODE, Object
from ...kube.merging import merge, without_unknown_keys
from ...kube.objects import dig, full_name, name_of
from ...kube.ownership import gitops_owner
from ...kube.version import release_of
from ..tenancy.operator_writes import guard_taints
from .rules import hides_nvidia, plan_rule, refuse_without_rules
from .settings import label_warnings

# Between these releases the operator has no default image. Some 4.17 builds lack one too, but their example has it.
IMAGE_NEEDED_FROM, IMAGE_NEEDED_UNTIL, IMAGE_FREEZES_FROM = (4, 12), (4, 17), (4, 18)


def starting_point(example: Object, namespace: str, release: tuple[int, ...]) -> Object:
    if not example:
        return {}
    operand: Object = {"image": None} if release >= IMAGE_FREEZES_FROM else {}
    if dig(example, "spec", "operand", "namespace"):
        operand["namespace"] = namespace
    return dict(merge(example, {"metadata": {"namespace": namespace}, "spec": {"operand": operand}}))


def _without_custom_config(start: Object) -> Object:
    """Examples still have this empty section, which the CRD has dropped. A draft may have no CRD to tell it so."""
    lines = dig(start, "spec", "customConfig", "configData", default="").splitlines()
    is_empty = all(line.strip()[:1] in ("", "#") for line in lines)
    return dict(merge(start, {"spec": {"customConfig": None}})) if start and is_empty else start


def image_warnings(instance: str, spec: Object, release: tuple[int, ...]) -> list[str]:
    image = dig(spec, "operand", "image")
    if not image and IMAGE_NEEDED_FROM <= release < IMAGE_NEEDED_UNTIL:
        raise GpuFleetError(
            f"{instance} has no spec.operand.image, and on this release its pods then get none. Set it in nfd_spec."
        )
    if image and release >= IMAGE_FREEZES_FROM:
        return [f"{instance} pins its image to {image}, so NFD stays behind when the cluster is upgraded."]
    return []


def _has_dormant_taints(cluster: Cluster) -> bool:
    kinds = (NFD_RULE, replace(NFD_RULE, api_version="nfd.k8s-sigs.io/v1alpha1"))
    items = (item for kind in kinds for item in cluster.items(kind) if name_of(item) != TAINT_RULE.name)
    return any(rule.get("taints") for item in items for rule in dig(item, "spec", "rules", default=()))


def _with_taints(cluster: Cluster, instance: Change, schema: Object, params: Mapping[str, Any]) -> Change:
    """Lets NFD give later nodes the guard's taint. That restarts its master, and would wake the site's own taints."""
    is_decided = instance.after.get("enableTaints") or "enableTaints" in instance.settings
    is_fixed = instance.exists and (gitops_owner(instance.item) or params["left_out_nodes"])
    if is_decided or is_fixed or not guard_taints(cluster, params.get("tenancy") or {}) or _has_dormant_taints(cluster):
        return instance
    return replace(instance, settings={**instance.settings, **without_unknown_keys({"enableTaints": True}, schema)})


def _plan_rules(
    cluster: Cluster, instance: Change, release: tuple[int, ...], params: Mapping[str, Any]
) -> list[Change]:
    hidden = {vendor: vendor == "amd" or hides_nvidia(instance.after) for vendor in params["vendors"]}
    catalogue = Catalogue(params["catalogue"])
    # An adopted operator may be older than its cluster.
    if () < release < FIRST_WITH_RULES or (instance.exists and not cluster.serves(NFD_RULE)):
        for vendor in filter(hidden.get, hidden):
            refuse_without_rules(vendor)
        return []
    return [plan_rule(cluster, vendor, params["namespace"], catalogue, hidden[vendor]) for vendor in hidden]


def ensure_instance(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    release, schema = release_of(cluster), schema_of(cluster, NFD_INSTANCE, check_mode)
    start = starting_point(params["example"] or {}, params["namespace"], release)
    start = _without_custom_config(start) if cluster.is_draft else start
    instance = plan_change(NFD_INSTANCE, schema, oldest(cluster.items(NFD_INSTANCE)), start, params["spec"] or {})
    if release >= FIRST_WITH_TAINTS:
        instance = _with_taints(cluster, instance, schema, params)
    warnings = image_warnings(str(instance), instance.after, release)
    warnings += label_warnings(str(instance), instance.after, dict.fromkeys(params["vendors"]))
    rules = _plan_rules(cluster, instance, release, params)
    # A rule that GitOps owns may list fewer cards on purpose, so it causes a warning rather than a failure.
    owned = [rule for rule in rules if rule.exists and rule.is_needed and gitops_owner(rule.item)]
    warnings += [
        f"{gitops_owner(rule.item)} owns {rule}. For all known cards, merge: {json.dumps(rule.patch)}" for rule in owned
    ]
    rules = [rule for rule in rules if rule not in owned]
    if instance.exists and instance.is_needed and params["left_out_nodes"]:
        labelled = [name_of(node) for node in cluster.items(NODE) if labelled_vendors(node)]
        refuse_if_left_out(
            labelled, params["left_out_nodes"], f"This changes {instance}, whose labels keep the drivers on."
        )
    result = apply_changes(cluster, [instance, *rules], check_mode)
    return {**result, "name": full_name(instance.item), "warnings": warnings}
