"""The ClusterPolicy's tolerations are in the driver's pods too, so the operator rolls them out like a new driver."""

from __future__ import annotations

from collections.abc import Collection

from ...kube.client import Cluster
from ...kube.custom_resources import Change
from ..nvidia.policy import plan_of_change
from ..nvidia.release import Release
from ..nvidia.rollout import Rollout
from .request import Wishes
from .site import Site


def checked_rollout(cluster: Cluster, site: Site, change: Change, wishes: Wishes, joining: Collection[str]) -> Rollout:
    """Refuses one that could not finish. `joining` are the nodes being added, whose restart needs no consent."""
    release = Release.installed(site.csvs)
    params = {
        "restart_drivers": [name for name in site.nodes if wishes.restart_drivers.covers(name) or name in joining],
        "force_eviction": list(filter(wishes.force_eviction.covers, site.nodes)),
        "left_out_nodes": wishes.left_out,
        "drain_check": True,
        "wait_timeout": wishes.timeout,
    }
    rollout = Rollout(cluster, plan_of_change(cluster, change, release, site.operand_namespace), params, release)
    rollout.check("gpu_tenancy")
    return rollout
