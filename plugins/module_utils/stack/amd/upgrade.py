"""Upgrades the AMD GPU Operator and its driver to named versions, after a plan that may refuse."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from ...cluster.operators import AMD_OPERATOR, version_in
from ...consent import refuse_if_left_out
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.custom_resources import Change, apply_changes, schema_of
from ...kube.kinds import DEVICE_CONFIG, NODE, Object
from ...kube.node_wait import node_results
from ...kube.objects import name_of
from ..olm.operator import find_subscription
from ..olm.options import operator_version
from ..olm.upgrade import channel_with, installed_csv, subscription_change, upgrade_operator
from .allocatable import UNDER_WAY, wait_until_allocatable
from .device_config import apply_plan, blacklisted_on_all_workers, plan_device_config, plugin_section
from .spec import builds_driver, module_status, selected_nodes


def _refuse_during_driver_upgrade(served: list[tuple[Object, Object]]) -> None:
    """The operator keeps an upgrade's progress in its memory, and AMD's own Helm chart refuses this too."""
    if busy := [name_of(node) for config, node in served if module_status(config, node).get("status") in UNDER_WAY]:
        raise GpuFleetError(
            f"The driver of {', '.join(busy)} is being upgraded. Upgrade the operator once that has ended; "
            "see `oc get deviceconfig -A -o yaml`."
        )


def _keeping_plugin(cluster: Cluster, configs: list[Object]) -> list[Change]:
    """From 1.5 the operator deletes the device plugin of a DeviceConfig that has no section for it."""
    schema = schema_of(cluster, DEVICE_CONFIG, check_mode=True)
    return [Change(DEVICE_CONFIG, config, plugin_section(config["spec"], schema), exists=True) for config in configs]


def upgrade(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    subscription, configs = find_subscription(cluster, AMD_OPERATOR), list(cluster.items(DEVICE_CONFIG))
    if subscription is None or not configs:
        raise GpuFleetError("The AMD GPU Operator is not installed through OLM, or has no DeviceConfig. Run site.yml.")
    namespace, timeout = subscription["metadata"]["namespace"], params["wait_timeout"]
    installed = version_in(name_of(installed_csv(cluster, subscription)))
    target = operator_version(params["version"]) or installed
    nodes = list(cluster.items(NODE))
    served = [(config, node) for config in configs for node in selected_nodes(config["spec"], nodes)]
    names = sorted({name_of(node) for _config, node in served})
    moves: list[Change] = []
    if target != installed:
        choose = functools.partial(channel_with, "AMD GPU Operator")
        moves = [
            *_keeping_plugin(cluster, configs),
            subscription_change(cluster, subscription, installed, target, choose),
        ]
        _refuse_during_driver_upgrade(served)
        refuse_if_left_out(names, params["left_out_nodes"] or (), "This upgrades the AMD GPU Operator.")
    settings = {**params, "example": {}, "namespace": namespace, "tenancy": {}}
    plan = plan_device_config(cluster, settings, check_mode=True)
    change = plan.write.change
    if builds_driver(change.after) and not builds_driver(change.before) and not blacklisted_on_all_workers(cluster):
        raise GpuFleetError(f"{change} uses the kernel's own driver. Run site.yml to replace it with AMD's.")
    summary = apply_changes(cluster, [*moves, *plan.changes], check_mode=True) | plan.as_data()
    summary["written"] = list(dict.fromkeys(summary["written"]))
    summary["changed"] = summary["changed"] or target != installed
    summary["operator"] = {"installed": installed, "target": target}
    if check_mode:
        return {**summary, "nodes": []}
    apply_changes(cluster, moves, check_mode=False)
    upgrade_operator(cluster, subscription, installed, target, timeout)
    # Planned anew, since the cluster may have changed while the operator was upgraded.
    apply_plan(cluster, plan_device_config(cluster, settings, check_mode=False), check_mode=False)
    outcomes = wait_until_allocatable(cluster, dict.fromkeys(names), namespace, timeout * max(1, len(names)))
    return {**summary, "nodes": node_results(outcomes)}
