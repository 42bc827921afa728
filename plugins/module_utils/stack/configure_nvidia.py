"""Writes the GPU Operator's settings, and waits for the driver rollout that they cause."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..addresses import host_name
from ..cluster.operators import original_csvs
from ..errors import GpuFleetError
from ..kube.client import Cluster
from ..kube.custom_resources import apply_changes
from ..kube.objects import is_foreseen
from .dra import NvidiaSetup
from .nvidia.gpu_cluster import SEPARATE_DRIVER, check_allocation
from .nvidia.policy import plan_policy, refuse_incompatible_drivers, refuse_reaching_left_out
from .nvidia.release import Release
from .nvidia.rollout import Rollout
from .tenancy.operator_writes import GuardedWrite, guard_cluster_policy


def _release(cluster: Cluster, version: str | None, check_mode: bool) -> Release:
    installed = Release.installed(csv for csv in original_csvs(cluster) if not is_foreseen(csv))
    if not version or version == installed.version:
        return installed
    return Release.predicted(version) if check_mode else replace(installed, version=version)


def _leave_alone(cluster: Cluster, setup: NvidiaSetup, params: Mapping[str, Any]) -> dict[str, Any]:
    check_allocation(cluster, setup, params)
    said = f"{SEPARATE_DRIVER}, so the operator gets no ClusterPolicy, and the nodes no driver from here."
    if params["driver_classes"] or any((params["driver"] or {}).values()):
        raise GpuFleetError(f"{said} Unset nvidia_operator_driver_classes and the other driver settings.")
    return {"changed": False, "written": [], "diff": [], "restarts": [], "gpu_pods": [], "warnings": [said]}


def ensure_policy(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    setup = NvidiaSetup.read(cluster)
    if setup.uses_dra and not (setup.policy or setup.gpu_cluster):
        return _leave_alone(cluster, setup, params)
    release = _release(cluster, params["operator_version"], check_mode)
    plan = plan_policy(cluster, setup, params, release, check_mode)
    warnings = refuse_incompatible_drivers(plan, (host_name(entry["name"]) for entry in params["nodes"] or ()))
    guarded = GuardedWrite(plan.policy)
    if not plan.gpu_cluster:
        guarded = guard_cluster_policy(cluster, plan.policy, {**params, "operator_version": release.version})
    changes = [guarded.change if change is plan.policy else change for change in plan.changes]
    # Check GitOps ownership first: the patch for the owner helps more than a request for consent.
    result = apply_changes(cluster, changes, check_mode=True)
    rollout = Rollout(cluster, plan, params, release)
    rollout.refuse_during_upgrade()
    refuse_reaching_left_out(plan, changes, params["left_out_nodes"] or ())
    rollout.check()
    result |= {
        "changed": result["changed"] or rollout.resumes,
        "restarts": rollout.restarts,
        "gpu_pods": rollout.gpu_pods,
    }
    warnings += [*plan.warnings, *guarded.warnings, *rollout.warnings]
    if check_mode:
        guarded.save_record(cluster, check_mode)
        return {**result, "warnings": warnings}
    with rollout.nodes_emptied():
        guarded.save_record(cluster, check_mode)
        apply_changes(cluster, changes, check_mode)
        warnings += rollout.finish(**result)
    return {**result, "warnings": warnings}
