"""The ClusterPolicy's tolerations are in the driver's pods too, so the operator rolls them out like a new driver."""

from __future__ import annotations

from collections.abc import Collection

from ...kube.client import Cluster
from ...kube.custom_resources import Change
from ..nvidia.policy import plan_of_change
from ..nvidia.release import Release
from ..nvidia.rollout import Rollout
from .gpu_stack import GpuStack
from .request import GuardOptions


def checked_rollout(
    cluster: Cluster, stack: GpuStack, change: Change, options: GuardOptions, joining: Collection[str]
) -> Rollout:
    """Refuses one that could not finish. `joining` are the nodes being added, whose restart needs no consent."""
    release = Release.installed(stack.csvs)
    params = {
        "restart_drivers": [name for name in stack.nodes if options.restart_drivers.covers(name) or name in joining],
        "force_eviction": list(filter(options.force_eviction.covers, stack.nodes)),
        "left_out_nodes": options.left_out,
        "drain_check": True,
        "wait_timeout": options.timeout,
    }
    rollout = Rollout(cluster, plan_of_change(cluster, change, release, stack.operand_namespace), params, release)
    rollout.check("gpu_tenancy")
    return rollout
