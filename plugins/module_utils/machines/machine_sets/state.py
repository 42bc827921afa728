"""One reading of all that the plans for the sets depend on."""

from __future__ import annotations

from dataclasses import dataclass

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import INFRASTRUCTURE, NODE, Object
from ...kube.merging import merge
from ...kube.objects import dig, name_of
from ..join.obstacles import is_hosted
from ..owners import MACHINE
from .machine_api import CLUSTER_AUTOSCALER, MACHINE_AUTOSCALER, MACHINE_SET, NAMESPACE
from .platforms import PLATFORMS, Platform


def without_nulls(item: Object) -> Object:
    """A providerSpec keeps the nulls that its writer gave it, such as Azure's natRule. They are no difference."""
    return dict(merge({}, item))


@dataclass(frozen=True)
class MachineApiState:
    platform: Platform
    cluster_id: str
    sets: dict[str, Object]
    machines: list[Object]
    nodes: dict[str, Object]
    # None where the cluster has no autoscaler operator.
    autoscalers: list[Object] | None
    cluster_autoscaler: Object | None

    @classmethod
    def read(cls, cluster: Cluster) -> MachineApiState:
        infrastructure = cluster.get(INFRASTRUCTURE, "cluster")
        status = dig(infrastructure, "status", default={})
        platform = dig(status, "platformStatus", "type") or status.get("platform") or "unknown"
        if is_hosted(infrastructure):
            raise GpuFleetError(
                "The cluster has a hosted control plane, whose nodes come from NodePools, not from MachineSets. "
                "Add a NodePool with GPUs, and run this without sets."
            )
        if platform not in PLATFORMS:
            raise GpuFleetError(
                f"GPU MachineSets can be made on {', '.join(PLATFORMS)}, and this cluster's platform is {platform}. "
                "See `oc get infrastructure cluster -o yaml`."
            )
        pages = list(cluster.pages(MACHINE_AUTOSCALER, NAMESPACE, whole=True))
        return cls(
            PLATFORMS[platform],
            status.get("infrastructureName", ""),
            {name_of(item): without_nulls(item) for item in cluster.items(MACHINE_SET, NAMESPACE)},
            list(cluster.items(MACHINE, NAMESPACE)),
            {name_of(node): node for node in cluster.items(NODE)},
            list(pages[0].get("items") or ()) if pages else None,
            cluster.get(CLUSTER_AUTOSCALER, "default"),
        )
