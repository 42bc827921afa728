"""Upgrades the GPU Operator and its driver to named versions, after a plan that may refuse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..consent import Consent
from ..drain.forecast import Lane, Plan
from ..drain.request import forecast_plans
from ..errors import GpuFleetError
from ..kube.client import Cluster
from ..kube.kinds import CLUSTER_POLICY, NODE
from ..kube.node_wait import node_results
from ..kube.objects import annotations_of, dig, full_name, name_of
from ..olm.catalog import examples_by_kind
from ..olm.config import apply_changes, oldest
from ..olm.install_state import version_in
from ..olm.installed import GPU_OPERATOR
from ..olm.operator import find_subscription
from ..olm.upgrade import installed_csv, subscription_change, upgrade_operator
from ..olm.wanted import operator_version
from ..proof.node_gpus import gpu_users_on
from .labels import takes_upgrades
from .policy import plan_policy, refuse_misfits, refuse_reaching_left_out
from .upgrade_path import channel_for
from .upgrade_progress import default_driver_image, driver_pod_uids, recently_outdated_pod_uids, wait_for_drivers


def _refuse_blocked(cluster: Cluster, nodes: Sequence[str], gpu_pods: Sequence[str], drains: bool) -> None:
    """Unless the policy has the operator drain, only the GPU pods have to go."""
    plan = Plan([Lane(nodes)], nodes_return=True)
    blockers = [
        f"{node.name}: {blocker.message} {blocker.remedy}".strip()
        for node in forecast_plans(cluster, list(cluster.items(NODE)), [plan])
        for blocker in node.blockers
        if drains or blocker.pod in (None, *gpu_pods)
    ]
    if blockers:
        raise GpuFleetError("\n".join(["The upgrade would hang, or may:", *blockers]))


def _check_disruption(cluster: Cluster, params: Mapping[str, Any], restarts: Sequence[str]) -> list[str]:
    """Returns the GPU pods that will be ended."""
    policy = oldest(cluster.items(CLUSTER_POLICY))
    upgrades = dig(policy, "spec", "driver", "upgradePolicy", default={})
    if not upgrades.get("autoUpgrade"):
        raise GpuFleetError(
            "The ClusterPolicy's driver.upgradePolicy.autoUpgrade is off, so no node would get the new driver. "
            "Switch it on with nvidia_operator_cluster_policy and site.yml."
        )
    users = {name: list(map(full_name, gpu_users_on(cluster, name))) for name in restarts}
    gpu_pods = [pod for pods in users.values() for pod in pods]
    drains = dig(upgrades, "drain", "enable", default=False)
    if params["drain_check"] and (drains or gpu_pods):
        _refuse_blocked(cluster, restarts, gpu_pods, drains)
    lacking = Consent.parse(params["restart_drivers"], "restart_drivers").lacking(restarts)
    if unconsented := [pod for name in lacking for pod in users[name]]:
        raise GpuFleetError(
            f"The upgrade ends the GPU pods {', '.join(unconsented)}. "
            "Consent with restart_drivers (in the playbook: nvidia_operator_restart_drivers)."
        )
    return gpu_pods


def upgrade(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    subscription = find_subscription(cluster, GPU_OPERATOR)
    if subscription is None or not oldest(cluster.items(CLUSTER_POLICY)):
        raise GpuFleetError("The GPU Operator is not installed through OLM, or has no ClusterPolicy. Run site.yml.")
    csv = installed_csv(cluster, subscription)
    installed, timeout = version_in(name_of(csv)), params["wait_timeout"]
    target = operator_version(params["version"]) or installed
    examples = examples_by_kind(annotations_of(csv))
    plan = plan_policy(cluster, {**params, "examples": examples, "spec": {}, "nodes": []}, check_mode=True)
    nodes = [node.name for node in plan.nodes if node.live and node.name in plan.drivers and takes_upgrades(node.live)]
    refuse_misfits(plan, target, nodes)
    moves = [subscription_change(cluster, subscription, installed, target, channel_for)] if target != installed else []
    result = apply_changes(cluster, [*moves, *plan.changes], check_mode=True)
    refuse_reaching_left_out(plan, [*moves, *plan.changes], params["left_out_nodes"] or ())
    # A new operator renders every driver pod anew, pinned or not.
    restarts = nodes if moves else [name for name in plan.restarts if name in nodes]
    summary = {
        "changed": result["changed"] or bool(moves),
        "diff": result["diff"],
        "operator": {"installed": installed, "target": target},
        "restarts": restarts,
        "gpu_pods": _check_disruption(cluster, params, restarts) if restarts else [],
        "warnings": plan.warnings,
    }
    if check_mode:
        return {**summary, "nodes": []}
    namespace = subscription["metadata"]["namespace"]
    outgoing = driver_pod_uids(cluster, namespace) if restarts else set()
    # A first pin goes before the operator, whose default driver would otherwise be rolled out in between.
    pins_first = not dig(oldest(cluster.items(CLUSTER_POLICY)), "spec", "driver", "version")
    apply_changes(cluster, [*(plan.changes if pins_first else ()), *moves], check_mode=False)
    upgrade_operator(cluster, subscription, installed, target, timeout)
    apply_changes(cluster, () if pins_first else plan.changes, check_mode=False)
    csv = installed_csv(cluster, find_subscription(cluster, GPU_OPERATOR) or subscription)
    outgoing |= recently_outdated_pod_uids(cluster, csv)
    default_image = default_driver_image(csv)
    wanted = {name: plan.drivers[name].get("version") or default_image for name in nodes}
    outcomes = wait_for_drivers(cluster, wanted, namespace, timeout * max(1, len(nodes)), outgoing)
    return {**summary, "nodes": node_results(outcomes)}
