"""The GPUCluster, with which the GPU Operator runs NVIDIA's DRA driver in place of a ClusterPolicy's operands."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.custom_resources import Change, plan_change, schema_of
from ...kube.kinds import CLUSTER_POLICY, GPU_CLUSTER, NODE, Object
from ...kube.merging import merge
from ...kube.objects import dig, name_of
from ...kube.version import numbers_of
from ..dra import (
    DEVICE_PLUGIN,
    DRA,
    NvidiaSetup,
    as_policy,
    read_allocation,
    require_dra_api,
    require_plugin_at_work,
    runs_device_plugin,
)
from .driver_specs import DEFAULT_TOLERATION, IMAGE_KEYS
from .release import Release

FIRST_OPERATOR, FIRST_KUBERNETES, FIRST_DRIVER_BRANCH = (26, 7), (1, 34, 2), 580
SEPARATE_DRIVER = "NVIDIA's DRA driver is installed apart from the operator (see `oc get deviceclass gpu.nvidia.com`)"


def refuse_old_operator(release: Release) -> None:
    if release.version and numbers_of(release.version) < FIRST_OPERATOR:
        raise GpuFleetError(
            f"DRA needs GPU Operator 26.7 or later, not {release.version}. For a new install, choose it with "
            "nvidia_operator_channel or nvidia_operator_version."
        )


def _refuse_old_kubernetes(cluster: Cluster) -> None:
    kubernetes = cluster.request("GET", "/version").get("gitVersion", "")
    if numbers_of(kubernetes) < FIRST_KUBERNETES:
        raise GpuFleetError(f"NVIDIA's DRA driver needs Kubernetes 1.34.2 or later, not {kubernetes}. Upgrade first.")


def _refuse_other_allocation(setup: NvidiaSetup, allocation: str) -> None:
    if allocation == DRA and setup.policy and not setup.uses_dra:
        raise GpuFleetError(
            f"ClusterPolicy {name_of(setup.policy)} exists, and NVIDIA supports no migration from it to DRA. Unset "
            "nvidia_operator_allocation, or first remove the stack with `stack_state: absent`, which ends all GPU work."
        )
    if allocation == DEVICE_PLUGIN and setup.uses_dra:
        cause = f"GPUCluster {name_of(setup.gpu_cluster)} exists" if setup.gpu_cluster else SEPARATE_DRIVER
        raise GpuFleetError(
            f"{cause}, so this cluster uses DRA, and a device plugin would hand out the same cards again. "
            "Unset nvidia_operator_allocation."
        )


def _check_cluster_allows(cluster: Cluster, setup: NvidiaSetup, typed: str | None) -> None:
    _refuse_other_allocation(setup, read_allocation(typed, "nvidia"))
    if setup.will_use_dra(typed):
        require_dra_api(cluster)
    if setup.will_have_gpu_cluster(typed) and not setup.gpu_cluster:
        _refuse_old_kubernetes(cluster)


def check_allocation(cluster: Cluster, setup: NvidiaSetup, params: Mapping[str, Any]) -> None:
    """Refuses a move between the device plugin and DRA, and settings for a resource that this cluster does not get."""
    typed, settings = params.get("allocation"), params["spec"] or {}
    if setup.is_unknown and not (setup.policy and runs_device_plugin(setup.policy["spec"])):
        require_plugin_at_work(cluster.items(NODE), "nvidia")
    _check_cluster_allows(cluster, setup, typed)
    if params.get("gpu_cluster") and not setup.will_have_gpu_cluster(typed):
        raise GpuFleetError("nvidia_operator_gpu_cluster is set, but this cluster has no GPUCluster and gets none.")
    if not setup.will_use_dra(typed):
        return
    if setup.policy and runs_device_plugin(merge(setup.policy["spec"], settings)):
        raise GpuFleetError(f"{SEPARATE_DRIVER}, so the device plugin stays off. It would hand out the same cards.")
    if settings and not setup.policy:
        raise GpuFleetError(
            f"A cluster that uses DRA gets no ClusterPolicy, so nothing would read {', '.join(settings)} of "
            "nvidia_operator_cluster_policy or of a recipe's cluster_policy. A GPUCluster's settings go in "
            "nvidia_operator_gpu_cluster, and the driver's in nvidia_operator_driver_classes."
        )


def plan_gpu_cluster(
    cluster: Cluster, live: Object | None, params: Mapping[str, Any], release: Release, check_mode: bool
) -> Change:
    if live is None:
        refuse_old_operator(release)
    example = dig(params, "examples", GPU_CLUSTER.name)
    # The example pins an older image than the operator's own, by a tag that no mirror has, and tolerates no taint.
    own = {"draDriver": dict.fromkeys(IMAGE_KEYS), "daemonsets": {"tolerations": [DEFAULT_TOLERATION]}}
    start = {**example, "spec": merge(example["spec"], own)} if example else {}
    schema = schema_of(cluster, GPU_CLUSTER, check_mode)
    return plan_change(GPU_CLUSTER, schema, live, start, params.get("gpu_cluster") or {})


def policy_of(change: Change) -> Change:
    """What a change to the GPUCluster means for the drivers, as a change to a ClusterPolicy that is never written."""
    before, after = (as_policy(item) or {} for item in (change.item, {**change.item, "spec": change.after}))
    return Change(CLUSTER_POLICY, before, after["spec"], change.exists)


def refuse_old_drivers(branches: Mapping[str, int]) -> None:
    """By node. 0 is unknown."""
    if old := [f"{name} (branch {branch})" for name, branch in branches.items() if 0 < branch < FIRST_DRIVER_BRANCH]:
        raise GpuFleetError(
            f"DRA needs driver {FIRST_DRIVER_BRANCH} or later, and {', '.join(old)} would get an older one. "
            "See nvidia_operator_driver_version, nvidia_operator_driver_classes and the recipes."
        )
