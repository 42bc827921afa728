"""Upgrades the GPU Operator and its driver to named versions, after a plan that may refuse."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...cluster.operators import GPU_OPERATOR, version_in
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.custom_resources import apply_changes
from ...kube.kinds import POD, Object
from ...kube.node_wait import Outcome, node_results
from ...kube.objects import annotations_of, dig, name_of
from ..dra import NvidiaSetup
from ..olm.catalog import examples_by_kind
from ..olm.operator import find_subscription
from ..olm.options import operator_version
from ..olm.upgrade import installed_csv, subscription_change, upgrade_operator
from .allocatable import is_driver
from .gpu_cluster import SEPARATE_DRIVER
from .policy import Plan, plan_policy, refuse_incompatible_drivers, refuse_reaching_left_out
from .release import Release
from .rollout import Rollout, wanted_versions
from .upgrade_path import channel_for
from .upgrade_progress import recently_outdated_pod_uids


def _plan(cluster: Cluster, params: Mapping[str, Any], csv: Object, release: Release, target: str) -> Plan:
    """Reads the policy anew, since the upgrade writes to it between its plans."""
    settings = {**params, "examples": examples_by_kind(annotations_of(csv)), "spec": {}}
    return plan_policy(cluster, NvidiaSetup.read(cluster), settings, release, check_mode=True, upgrade_to=target)


def _prepare(cluster: Cluster, plan: Plan, rollout: Rollout) -> tuple[list[str], dict[str, Outcome]]:
    """What must precede a new operator: a first pin, or its default driver would be rolled out in between, and a move
    to another DaemonSet. Returns the objects written, and the nodes that failed.
    """
    has_first_pin = any(not old.version and plan.after.get(name, old).version for name, old in plan.before.items())
    if not (has_first_pin or rollout.at_once):
        return [], {}
    with rollout.nodes_emptied():
        written = apply_changes(cluster, plan.changes, check_mode=False)["written"]
        outcomes = rollout.wait(wanted_versions(plan, rollout.at_once), rollout.outgoing_pods())
    return written, {name: outcome for name, outcome in outcomes.items() if not outcome.ok}


def upgrade(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    subscription, setup = find_subscription(cluster, GPU_OPERATOR), NvidiaSetup.read(cluster)
    policy = setup.policy or setup.gpu_cluster
    if policy is None and setup.uses_dra:
        raise GpuFleetError(
            f"{SEPARATE_DRIVER}, and the operator runs no driver. Upgrade those as they were installed."
        )
    if subscription is None and policy is None and not (params["version"] or dig(params, "driver", "version")):
        nothing: dict[str, Any] = {key: [] for key in ("written", "restarts", "gpu_pods", "nodes")}
        return {**nothing, "changed": False, "operator": {}, "warnings": ["The GPU Operator is not installed."]}
    if subscription is None or policy is None:
        raise GpuFleetError("The GPU Operator is not installed through OLM, or has no ClusterPolicy. Run site.yml.")
    csv = installed_csv(cluster, subscription)
    installed = version_in(name_of(csv))
    present, target = (
        Release(installed, Release.installed([csv]).images),
        operator_version(params["version"]) or installed,
    )
    moves = [subscription_change(cluster, subscription, installed, target, channel_for)] if target != installed else []
    plan = _plan(cluster, params, csv, Release.predicted(target) if moves else present, target)
    rollout = Rollout(cluster, plan, params, present, new_operator=bool(moves))
    warnings = refuse_incompatible_drivers(plan, rollout.rolling, new_operator=bool(moves))
    result = apply_changes(cluster, [*moves, *plan.changes], check_mode=True)
    refuse_reaching_left_out(plan, [*moves, *plan.changes], params["left_out_nodes"] or ())
    rollout.check()
    result |= {
        "changed": result["changed"] or bool(moves) or rollout.resumes,
        "operator": {"installed": installed, "target": target},
        "restarts": rollout.restarts,
        "gpu_pods": rollout.gpu_pods,
        "warnings": [*warnings, *rollout.warnings],
    }
    if check_mode:
        return {**result, "nodes": []}
    outgoing = rollout.outgoing_pods()
    written: list[str] = []
    if moves:
        first = _plan(cluster, params, csv, present, target)
        written, failed = _prepare(cluster, first, Rollout(cluster, first, params, present))
        if failed:
            return {**result, "written": written, "nodes": node_results(failed)}
        outgoing |= {pod["metadata"]["uid"] for pod in filter(is_driver, cluster.items(POD, plan.namespace))}
        written += apply_changes(cluster, moves, check_mode=False)["written"]
    upgrade_operator(cluster, subscription, installed, target, params["wait_timeout"])
    csv = installed_csv(cluster, find_subscription(cluster, GPU_OPERATOR) or subscription)
    if moves:
        # Only now are the new operator's images known.
        plan = _plan(cluster, params, csv, Release.installed([csv]), target)
        rollout = Rollout(cluster, plan, params, plan.chooser.release, new_operator=True)
    with rollout.nodes_emptied():
        written += apply_changes(cluster, plan.changes, check_mode=False)["written"]
        outgoing |= recently_outdated_pod_uids(cluster, csv)
        outcomes = rollout.wait(wanted_versions(plan, rollout.rolling), outgoing)
    in_order = [*(each for each in result["written"] if each in written), *written]
    return {**result, "written": list(dict.fromkeys(in_order)), "nodes": node_results(outcomes)}
