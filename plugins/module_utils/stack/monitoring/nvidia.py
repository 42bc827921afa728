"""The DCGM exporter's counters, through the ClusterPolicy or the GPUCluster. Nothing here is in a driver's pod."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...kube.client import Cluster
from ...kube.kinds import CLUSTER_POLICY, CONFIG_MAP, GPU_CLUSTER, Object
from ...kube.merging import DELETE
from ...kube.objects import dig, is_ours, name_of
from ...kube.ownership import gitops_owner
from ..dra import kind_of
from . import counters
from .scraping import Exporter
from .writes import OWN_NAME, Create, Edit, Plan, own_object, title, undo_of, with_undo

APP, SECTION = "nvidia-dcgm-exporter", "dcgmExporter"
# The operator mounts this key as that file. The exporter can also read the other key from the API.
KEY, MOUNTED_FILE, API_KEY = "dcgm-metrics.csv", "/etc/dcgm-exporter/dcgm-metrics.csv", "metrics"
# The exporter reads its list when it starts, so a new value of this variable makes a new list count.
REVISION = "GPUFLEET_COUNTERS_REVISION"
# What matters here of the operator's example, from which a new ClusterPolicy is made.
NEW_POLICY = CLUSTER_POLICY.new("gpu-cluster-policy", spec={SECTION: {"serviceMonitor": {"enabled": True}}})
NEW_GPU_CLUSTER = GPU_CLUSTER.new("gpu-cluster", spec={SECTION: {"enabled": True}})
_LIST_ARGUMENT = re.compile(r"--?(f|m|collectors|configmap-data)(=|$)")


@dataclass(frozen=True)
class Source:
    """Where the exporter reads its counters."""

    config_map: str
    key: str = KEY


def _app(policy: Object) -> str:
    return f"{APP}-dra" if kind_of(policy) == GPU_CLUSTER else APP


def _variables(section: Object) -> dict[str, str]:
    return {entry["name"]: entry.get("value", "") for entry in section.get("env") or ()}


def _source(section: Object, namespace: str) -> Source | None:
    """None for a list that is in no ConfigMap of the exporter's namespace. Without a name, it is the built-in one."""
    variables, name = _variables(section), dig(section, "config", "name", default="")
    if any(map(_LIST_ARGUMENT.match, section.get("args") or ())):
        return None
    if variables.get("DCGM_EXPORTER_CONFIGMAP_DATA", "none") != "none":
        place, _, name = variables["DCGM_EXPORTER_CONFIGMAP_DATA"].partition(":")
        return Source(name, API_KEY) if name and place == namespace else None
    return Source(name) if variables.get("DCGM_EXPORTER_COLLECTORS", MOUNTED_FILE) == MOUNTED_FILE else None


def _ask_for_counters(plan: Plan, why: str, lacking: Iterable[counters.Counter]) -> None:
    if lines := "\n".join(map(str, lacking)):
        plan.warnings.append(f"{why} Some GPU alerts cannot fire unless its list of counters has:\n{lines}")


def _policy_settings(live: Object, names_own_list: bool, revision: str) -> Object:
    section: Object = {"config": {"name": OWN_NAME}} if names_own_list else {}
    # An owner would have to repeat each new revision in its source.
    if revision and not gitops_owner(live):
        section["env"] = [{"name": REVISION, "value": revision}]
    settings = {"spec": {SECTION: section}} if section else {}
    return with_undo(settings, {"config": dig(live, "spec", SECTION, "config")}) if names_own_list else settings


def _plan_counters(
    plan: Plan, policy: Object, namespace: str, source: Source, live: Object | None, dcgm: counters.Version
) -> None:
    write: Create | Edit | None
    if live is None and source.config_map in ("", OWN_NAME):
        text = counters.new_list(dcgm)
        write = Create(CONFIG_MAP, own_object(CONFIG_MAP, namespace, data={KEY: text}))
    elif live is None or source.key not in dig(live, "data", default={}):
        plan.warnings.append(
            f"{title(kind_of(policy), policy)} names the ConfigMap {namespace}/{source.config_map or OWN_NAME}, which "
            f"is missing or lacks the key {source.key}, so {APP} cannot start. See `oc get pods -n {namespace}`."
        )
        return
    elif gitops_owner(live) or live.get("immutable"):
        state = f"{gitops_owner(live)} owns it" if gitops_owner(live) else "it is immutable"
        why = f"{title(CONFIG_MAP, live)} is left alone, since {state}."
        _ask_for_counters(plan, why, counters.lacking(live["data"][source.key], dcgm))
        return
    else:
        text = counters.with_counters(live["data"][source.key], dcgm)
        write = plan.edit(
            CONFIG_MAP, live, lambda now: {"data": {source.key: counters.with_counters(now["data"][source.key], dcgm)}}
        )
    revision = counters.revision_of(text)
    plan.add(
        write, plan.edit(kind_of(policy), policy, lambda now: _policy_settings(now, not source.config_map, revision))
    )
    if write and source.config_map and gitops_owner(policy):
        plan.warnings.append(
            f"The new counters appear after `oc rollout restart daemonset/{_app(policy)} -n {namespace}`."
        )


def _has_own_list(item: Object) -> bool:
    return name_of(item) == OWN_NAME and is_ours(item)


def plan_exporter(
    cluster: Cluster, plan: Plan, policy: Object, namespace: str, operator: counters.Version, given: Object
) -> Exporter | None:
    """`given` are the inventory's settings for the ClusterPolicy, which every run writes again."""
    section = dig(policy, "spec", SECTION, default={})
    # Whatever becomes of the rest, a policy may name our list.
    plan.keep(CONFIG_MAP, own_object(CONFIG_MAP, namespace))
    kind = kind_of(policy)
    if section.get("enabled") is False or (kind == GPU_CLUSTER and dig(policy, "spec", SECTION) is None):
        plan.notes.append(f"NVIDIA's GPUs are not monitored, since {SECTION}.enabled is false in the {kind.name}.")
        return None
    dcgm, source = counters.dcgm_version(operator, section.get("version") or ""), _source(section, namespace)
    if source is None:
        why = f"The {kind.name}'s {SECTION}.env or args give {APP} a list that cannot be read from here."
        _ask_for_counters(plan, why, counters.lacking("", dcgm))
    elif not source.config_map and "name" in dig(given, SECTION, "config", default={}):
        plan.warnings.append(
            f"The GPUs' error counters stay off, since your ClusterPolicy settings empty {SECTION}.config.name. "
            "Take that key out of nvidia_operator_cluster_policy, or out of your recipe."
        )
    else:
        live = cluster.get(CONFIG_MAP, source.config_map or OWN_NAME, namespace)
        _plan_counters(plan, policy, namespace, source, live, dcgm)
    # The operator's releases 1.x always make a ServiceMonitor.
    has_monitor = dig(section, "serviceMonitor", "enabled") or operator[:1] == (1,)
    services = [] if has_monitor else [{"app": _app(policy)}]
    # Only a ClusterPolicy makes the operator prepare its namespace for the platform's Prometheus.
    prepares = kind == CLUSTER_POLICY
    return Exporter("nvidia", namespace, "gpu-metrics", services, grants_discovery=prepares, labels_namespace=prepares)


def _restored_policy(live: Object, drops_own_list: bool) -> Object:
    present, record = dig(live, "spec", SECTION, default={}), undo_of(live)
    section: Object = {"env": [{"name": REVISION, **DELETE}]} if REVISION in _variables(present) else {}
    if drops_own_list and dig(present, "config", "name") == OWN_NAME:
        earlier = dig(record, "config")
        section["config"] = None if earlier is None else {"name": earlier.get("name")}
    settings = {"spec": {SECTION: section}} if section else {}
    return settings if record is None else with_undo(settings, None)


def _restored_list(live: Object) -> Object:
    data = dig(live, "data", default={})
    return {"data": {key: counters.without_counters(data[key]) for key in data.keys() & {KEY, API_KEY}}} if data else {}


def plan_restoring(cluster: Cluster, plan: Plan, policy: Object | None, namespace: str) -> None:
    config_maps = list(cluster.items(CONFIG_MAP, namespace))
    own = next(filter(_has_own_list, config_maps), None)
    is_in_use = dig(policy, "spec", SECTION, "config", "name") == OWN_NAME
    is_extended = bool(own and counters.has_additions(dig(own, "data", KEY, default="")))
    edits = [plan.edit(CONFIG_MAP, item, _restored_list) for item in config_maps if item is not own]
    restoring = policy and plan.edit(kind_of(policy), policy, lambda now: _restored_policy(now, not is_extended))
    # An exporter whose ConfigMap is gone cannot start again.
    if own and (is_extended or (is_in_use and not restoring)):
        plan.keep(CONFIG_MAP, own)
        why = "it has counters of yours" if is_extended else f"the {kind_of(policy).name} names it"
        plan.notes.append(f"{title(CONFIG_MAP, own)} stays, since {why}.")
        own = None
    plan.add(*edits, restoring or None, plan.delete(CONFIG_MAP, own) if own else None)
