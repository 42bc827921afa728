"""The AMD GPU Operator's DeviceConfig."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...addresses import host_name
from ...cluster.machine_config.ignition import files_of, kernel_arguments
from ...cluster.pools import ROLE, WORKER
from ...consent import CONSENT_OPTION, LEFT_OUT_OPTION, Consent, refuse_if_left_out
from ...errors import GpuFleetError
from ...gpu.dra import DraGpus
from ...gpu.node_reader import read_gpu_node
from ...kube.client import Cluster
from ...kube.custom_resources import Change, apply_changes, labelling, oldest, plan_change, schema_of
from ...kube.kinds import DEVICE_CONFIG, MACHINE_CONFIG, NODE, Kind, Object
from ...kube.merging import APPEND, merge_patch, overlay, without_unknown_keys
from ...kube.objects import dig, full_name, is_ours, name_of, true_condition
from ...kube.ownership import gitops_owner
from ...kube.waiter import Pending, Watch, wait_for
from ..dra import has_amd_slices
from ..tenancy.operator_writes import GuardedWrite, guard_device_config
from .dra_driver import allocation_defaults
from .driver_change import (
    DriverChange,
    changes_version,
    check_driver_change,
    driver_change,
    has_driver,
    on_other_version,
    upgrade_policy,
)
from .spec import (
    PLUGIN_ON,
    UPGRADE_ADVICE,
    builds_driver,
    has_plugin_switch,
    plugin_problem,
    runs_upgrades,
    selected_nodes,
    version_label,
)
from .virtual_functions import first_selector, refuse_unserved

DEVICE_CONFIG_ARGUMENTS = {
    "spec": {"type": "dict", "default": {}},
    "driver_version": {"type": "str"},
    "restart_drivers": CONSENT_OPTION,
    "left_out_nodes": LEFT_OUT_OPTION,
    "drain_check": {"type": "bool", "default": True},
}
VERDICT_TIMEOUT = 300
REGISTRY = Kind("imageregistry.operator.openshift.io/v1", "Config", "configs", False)
_BLACKLISTING = re.compile(rb"^\s*blacklist\s+amdgpu\b|modprobe\.blacklist=\S*\bamdgpu\b", re.MULTILINE)


def starting_point(example: Object, namespace: str, nodes: Sequence[Object] = ()) -> Object:
    """Only the example's driver version is usable; its registry, secret and namespace are placeholders."""
    driver = {"enable": True, "version": dig(example, "spec", "driver", "version")}
    spec: Object = {"selector": first_selector(nodes), "driver": {key: value for key, value in driver.items() if value}}
    # The health check runs amd-smi in the exporter's pod.
    spec["metricsExporter"] = {"enable": True}
    return DEVICE_CONFIG.new("amd-gpus", namespace, spec=spec)


def blacklisted_on_all_workers(cluster: Cluster) -> bool:
    configs = list(cluster.items(MACHINE_CONFIG, labelSelector=f"{ROLE}={WORKER}"))
    texts = [file.content for config in configs for file in files_of(config).values()]
    texts += [argument.encode() for config in configs for argument in kernel_arguments(config)]
    return any(map(_BLACKLISTING.search, texts))


def _check_driver(cluster: Cluster, driver: Object) -> None:
    if not driver.get("version"):
        raise GpuFleetError("Set amd_operator_driver_version: the operator's own default no longer builds.")
    if driver.get("blacklist"):
        raise GpuFleetError("driver.blacklist does not work on OpenShift. The role writes a MachineConfig instead.")
    state = dig(cluster.get(REGISTRY, "cluster"), "spec", "managementState", default="absent")
    if not driver.get("image") and state not in ("Managed", "Unmanaged"):
        raise GpuFleetError(
            f"The AMD driver is built into the cluster's image registry, which is {state.lower()}. Enable it "
            "(`oc edit configs.imageregistry.operator.openshift.io cluster`), or set driver.image to one of yours."
        )


@dataclass(frozen=True)
class Plan:
    """`labels` give the new version to nodes that have no driver yet, which needs no upgrade."""

    write: GuardedWrite
    labels: list[Change]
    drivers: DriverChange
    gpu_pods: list[str]
    warnings: list[str]

    @property
    def changes(self) -> list[Change]:
        # Labels first, or the operator would take those nodes through an upgrade too.
        return [*self.labels, self.write.change]

    def as_data(self) -> dict[str, Any]:
        disruption = {"restarts": self.drivers.restarts, "rebooted": self.drivers.rebooted, "gpu_pods": self.gpu_pods}
        return {**disruption, "warnings": self.warnings}


def plugin_section(spec: Object, schema: Object) -> Object:
    """What turns the device plugin on where `spec` says nothing of it. The operator refuses it beside DRA."""
    if "devicePlugin" in spec or dig(spec, "draDriver", "enable"):
        return {}
    return dict(without_unknown_keys({"devicePlugin": PLUGIN_ON}, schema))


def _with_defaults(change: Change, settings: Object) -> Change:
    return replace(change, settings=overlay(settings, change.settings))


def _with_plugin(change: Change, schema: Object, nodes: Sequence[Object]) -> Change:
    """A site whose nodes offer GPUs without that section has an older operator, or a plugin of its own."""
    offers_gpus = any(read_gpu_node(node).allocatable for node in selected_nodes(change.before, nodes))
    if change.exists and offers_gpus and (not is_ours(change.item) or gitops_owner(change.item)):
        return change
    return _with_defaults(change, plugin_section(change.after, schema))


def tolerations_for_exporter(spec: Object) -> list[Object]:
    """Those that it lacks. It belongs wherever the device plugin runs."""
    present = dig(spec, "metricsExporter", "tolerations", default=())
    return [t for t in dig(spec, "devicePlugin", "devicePluginTolerations", default=()) if t not in present]


def exporter_section(spec: Object) -> Object:
    added = [entry | APPEND for entry in tolerations_for_exporter(spec)]
    return {"metricsExporter": {"enable": True, **({"tolerations": added} if added else {})}}


def gets_exporter(config: Object) -> bool:
    """One of ours that says nothing of it, as those of release 0.1.0."""
    return is_ours(config) and not gitops_owner(config) and dig(config, "spec", "metricsExporter", "enable") is None


def _with_exporter(change: Change, schema: Object, nodes: Sequence[Object], left_out: Collection[str]) -> Change:
    """No driver restarts for it. It is no reason to refuse a narrowed run, so that leaves it to a whole one."""
    is_narrowed = any(name_of(node) in left_out for node in selected_nodes(change.before, nodes))
    if change.exists and (is_narrowed or not gets_exporter(change.item)):
        return change
    if dig(change.after, "metricsExporter", "enable") is False:
        return change
    return _with_defaults(change, dict(without_unknown_keys(exporter_section(change.after), schema)))


def _with_upgrade(change: Change, behind: Sequence[str], consent: Consent) -> Change:
    """Nodes that an earlier change skipped are upgraded only if the version is given again, with consent for them."""
    is_wanted = changes_version(change) or (dig(change.settings, "driver", "version") and not consent.lacking(behind))
    if behind and is_wanted and (policy := upgrade_policy(change)):
        return _with_defaults(change, {"driver": {"upgradePolicy": policy}})
    return change


def plan_device_config(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> Plan:
    """Raises if the change may not go ahead."""
    settings, consent = dict(params["spec"] or {}), Consent.parse(params["restart_drivers"], "restart_drivers")
    if version := (params["driver_version"] or "").strip():
        settings["driver"] = {**(settings.get("driver") or {}), "version": version}
    schema, nodes = schema_of(cluster, DEVICE_CONFIG, check_mode), list(cluster.items(NODE))
    configs = list(cluster.items(DEVICE_CONFIG))
    start = starting_point(params["example"] or {}, params["namespace"], nodes)
    change, dra = plan_change(DEVICE_CONFIG, schema, oldest(configs), start, settings), DraGpus.of(cluster)
    change = _with_defaults(change, allocation_defaults(cluster, change, params, dra))
    change = change if has_amd_slices(dra) else _with_plugin(change, schema, nodes)
    left_out = params["left_out_nodes"] or ()
    change = _with_exporter(change, schema, nodes, left_out)
    outdated = on_other_version(change, nodes)
    behind = [name_of(node) for node in outdated if has_driver(change.item, node)]
    write = guard_device_config(cluster, _with_upgrade(change, behind, consent), schema, params)
    change = write.change
    named = set(map(host_name, params.get("nodes") or ()))
    specs = [change.after, *(config.get("spec") or {} for config in configs if config is not change.item)]
    refuse_unserved((node for node in nodes if name_of(node) in named), specs)
    if builds_driver(change.after) and "driver" in change.patch["spec"]:
        _check_driver(cluster, change.after["driver"])
    apply_changes(cluster, [change], check_mode=True)
    if change.exists and change.is_needed:
        served = [*selected_nodes(change.before, nodes), *selected_nodes(change.after, nodes)]
        refuse_if_left_out(map(name_of, served), left_out, f"This changes {change}.")
    labels = [
        labelling(node, {version_label(change.item): change.after["driver"]["version"]})
        for node in outdated
        if name_of(node) not in (*behind, *left_out)
    ]
    drivers, warnings = driver_change(change, nodes), []
    gpu_pods = check_driver_change(cluster, drivers, nodes, consent, params["drain_check"])
    if behind and not runs_upgrades(change.after):
        warnings.append(f"The driver of {', '.join(behind)} is not the one that {change} names. {UPGRADE_ADVICE}")
    if settings and (others := [full_name(config) for config in configs if config is not change.item]):
        warnings.append(f"The settings go to {change}, the oldest, and not to {', '.join(others)}.")
    return Plan(write, labels, drivers, gpu_pods, warnings)


def _undo_if_refused(cluster: Cluster, change: Change) -> None:
    """The operator checks a DeviceConfig before it acts on any of it, so going back disturbs no node."""
    name, namespace = name_of(change.item), change.item["metadata"]["namespace"]

    def verdict(found: list[Object]) -> str | Pending:
        if found and (error := true_condition(found[0], "Error")):
            return str(error.get("message") or error.get("reason"))
        is_seen = not found or dig(found[0], "status", "observedGeneration") == found[0]["metadata"]["generation"]
        return "" if is_seen else Pending("the operator has not read it")

    watch = Watch(DEVICE_CONFIG, namespace, None, f"metadata.name={name}")
    if refusal := wait_for(cluster, str(change), [watch], verdict, VERDICT_TIMEOUT):
        cluster.update(DEVICE_CONFIG, name, namespace, lambda _live: {"spec": merge_patch(change.after, change.before)})
        raise GpuFleetError(f"The AMD GPU Operator refuses the change to {change}, so it is undone: {refusal}")


def apply_plan(cluster: Cluster, plan: Plan, check_mode: bool) -> dict[str, Any]:
    change = plan.write.change
    plan.write.save_record(cluster, check_mode)
    result = apply_changes(cluster, plan.changes, check_mode)
    was_accepted = true_condition(change.item, "Ready") and dig(change.item, "status", "observedGeneration")
    if was_accepted and change.is_needed and not check_mode:
        _undo_if_refused(cluster, change)
    return result


def ensure_device_config(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    plan = plan_device_config(cluster, params, check_mode)
    change = plan.write.change
    return {
        **apply_plan(cluster, plan, check_mode),
        **plan.as_data(),
        "name": full_name(change.item),
        "needs_blacklist": builds_driver(change.after) and not blacklisted_on_all_workers(cluster),
        "plugin_problem": _plugin_problem(cluster, change),
    }


def _plugin_problem(cluster: Cluster, change: Change) -> str:
    """An adopted DeviceConfig may leave the plugin to a DaemonSet of the site's, or to its own DRA driver."""
    problem = plugin_problem(full_name(change.item), change.after, has_plugin_switch(cluster))
    nodes = selected_nodes(change.after, cluster.items(NODE)) if problem else []
    is_served = any(read_gpu_node(node).allocatable for node in nodes)
    return "" if not problem or is_served or has_amd_slices(DraGpus.of(cluster)) else problem
