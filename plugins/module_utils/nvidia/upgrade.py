"""Upgrades the GPU Operator and its driver to named versions, after a plan that may refuse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..consent import Consent
from ..drain.forecast import Lane, Plan
from ..drain.request import forecast_plans
from ..errors import GpuFleetError
from ..kube.client import Cluster
from ..kube.kinds import CLUSTER_POLICY, CSV, NODE, SUBSCRIPTION, Object
from ..kube.node_wait import node_results
from ..kube.objects import annotations_of, dig, full_name, name_of
from ..kube.version import numbers_of
from ..kube.waiter import Pending, Watch, wait_for
from ..olm.catalog import examples_by_kind, pick_catalog, read_manifests
from ..olm.config import Change, apply_changes, oldest
from ..olm.install_state import version_in
from ..olm.installed import GPU_OPERATOR
from ..olm.operator import Operator, find_subscription
from ..olm.wanted import Wanted, operator_version
from ..proof.node_gpus import gpu_users_on
from .labels import takes_upgrades
from .policy import plan_policy, refuse_misfits, refuse_reaching_left_out
from .upgrade_path import channel_for
from .upgrade_progress import default_driver_image, driver_pod_uids, recently_outdated_pod_uids, wait_for_drivers


def _installed_csv(cluster: Cluster, subscription: Object) -> Object:
    name = dig(subscription, "status", "installedCSV")
    csv = cluster.get(CSV, name, subscription["metadata"]["namespace"]) if name else None
    if csv is None:
        raise GpuFleetError(f"Subscription {full_name(subscription)} has installed nothing. Run site.yml first.")
    return csv


def _subscription_change(cluster: Cluster, subscription: Object, installed: str, target: str) -> Change:
    spec = subscription["spec"]
    status = pick_catalog(GPU_OPERATOR, spec["source"], read_manifests(cluster, GPU_OPERATOR, spec["sourceNamespace"]))
    channel = channel_for(installed, target, spec.get("channel") or status["defaultChannel"], status)
    # Manual, or OLM would go on past the named version.
    return Change(SUBSCRIPTION, subscription, {"channel": channel, "installPlanApproval": "Manual"}, exists=True)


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


def _next_version(cluster: Cluster, subscription: Object, installed: str, timeout: float) -> str:
    def offered(found: list[Object]) -> str | Pending:
        coming = version_in(dig(found[0], "status", "currentCSV", default="")) if found else ""
        return coming if coming not in ("", installed) else Pending(f"OLM offers nothing after {installed}")

    watch = Watch(SUBSCRIPTION, subscription["metadata"]["namespace"], None, f"metadata.name={name_of(subscription)}")
    return wait_for(cluster, "the next GPU Operator", [watch], offered, timeout)


def _upgrade_operator(cluster: Cluster, subscription: Object, installed: str, target: str, timeout: float) -> None:
    def bring_to(version: str) -> None:
        wanted = Wanted(GPU_OPERATOR, subscription["metadata"]["namespace"], version=version, wait_timeout=timeout)
        Operator(cluster, wanted, check_mode=False).ensure("present")

    # An earlier run may have been killed between approving this version and seeing it succeed.
    bring_to(installed)
    while installed != target:
        coming = _next_version(cluster, subscription, installed, timeout)
        if numbers_of(coming) > numbers_of(target):
            raise GpuFleetError(f"OLM goes from {installed} straight to {coming}, not to {target}. Name {coming}.")
        bring_to(coming)
        installed = coming


def upgrade(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    subscription = find_subscription(cluster, GPU_OPERATOR)
    if subscription is None or not oldest(cluster.items(CLUSTER_POLICY)):
        raise GpuFleetError("The GPU Operator is not installed through OLM, or has no ClusterPolicy. Run site.yml.")
    csv = _installed_csv(cluster, subscription)
    installed, timeout = version_in(name_of(csv)), params["wait_timeout"]
    target = operator_version(params["version"]) or installed
    examples = examples_by_kind(annotations_of(csv))
    plan = plan_policy(cluster, {**params, "examples": examples, "spec": {}, "nodes": []}, check_mode=True)
    nodes = [node.name for node in plan.nodes if node.live and node.name in plan.drivers and takes_upgrades(node.live)]
    refuse_misfits(plan, target, nodes)
    moves = [_subscription_change(cluster, subscription, installed, target)] if target != installed else []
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
    _upgrade_operator(cluster, subscription, installed, target, timeout)
    apply_changes(cluster, () if pins_first else plan.changes, check_mode=False)
    csv = _installed_csv(cluster, find_subscription(cluster, GPU_OPERATOR) or subscription)
    outgoing |= recently_outdated_pod_uids(cluster, csv)
    default_image = default_driver_image(csv)
    wanted = {name: plan.drivers[name].get("version") or default_image for name in nodes}
    outcomes = wait_for_drivers(cluster, wanted, namespace, timeout * max(1, len(nodes)), outgoing)
    return {**summary, "nodes": node_results(outcomes)}
