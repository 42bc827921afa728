"""One reading of all that the plans for the sets depend on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import INFRASTRUCTURE, NODE, Object
from ...kube.merging import merge
from ...kube.objects import dig, name_of
from ..join.obstacles import is_hosted
from ..owners import MACHINE
from .machine_api import CLUSTER_AUTOSCALER, CLUSTER_LABEL, MACHINE_AUTOSCALER, MACHINE_SET, NAMESPACE, provider_spec
from .platforms import PLATFORMS, Platform, platform_of


def without_nulls(item: Object) -> Object:
    """A providerSpec keeps the nulls that its writer gave it, such as Azure's natRule. They are no difference."""
    return dict(merge({}, item))


def _shown_by(machine_sets: Iterable[Object]) -> tuple[str, str]:
    """The platform and the cluster's id, for a cluster whose Infrastructure does not tell them."""
    for item in machine_sets:
        cluster_id = dig(item, "spec", "template", "metadata", "labels", CLUSTER_LABEL)
        if cluster_id and (platform := platform_of(provider_spec(item))):
            return platform.name, cluster_id
    return "unknown", ""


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
    serves_cluster_autoscaler: bool = True

    @classmethod
    def read(cls, cluster: Cluster) -> MachineApiState:
        infrastructure = cluster.get(INFRASTRUCTURE, "cluster")
        status = dig(infrastructure, "status", default={})
        sets = {name_of(item): without_nulls(item) for item in cluster.items(MACHINE_SET, NAMESPACE)}
        shown_platform, shown_id = _shown_by(sets.values())
        platform = dig(status, "platformStatus", "type") or status.get("platform") or shown_platform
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
        cluster_autoscaler = cluster.get(CLUSTER_AUTOSCALER, "default")
        return cls(
            PLATFORMS[platform],
            status.get("infrastructureName") or shown_id,
            sets,
            list(cluster.items(MACHINE, NAMESPACE)),
            {name_of(node): node for node in cluster.items(NODE)},
            list(pages[0].get("items") or ()) if pages else None,
            cluster_autoscaler,
            bool(cluster_autoscaler) or cluster.serves(CLUSTER_AUTOSCALER),
        )
