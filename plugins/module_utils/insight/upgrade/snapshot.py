"""All that an upgrade check reads. What cannot be read is noted, and the rest is judged without it."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Callable, TypeVar

from ...cluster.drain.forecast import DrainQueue, NodeForecast, Plan, forecast
from ...cluster.drain.reading import read_snapshot
from ...cluster.operators import ORIGINALS
from ...cluster.pools import max_unavailable, members_by_pool, note
from ...gpu.catalogue import SHIPPED_MODELS, Catalogue
from ...gpu.dra import DraGpus
from ...gpu.node import GpuNode
from ...gpu.node_reader import read_gpu_node
from ...kube import kinds
from ...kube.client import ApiError, Cluster
from ...kube.custom_resources import oldest
from ...kube.dra.devices import Device
from ...kube.kinds import Kind, Object
from ...kube.objects import name_of
from ...kube.version import running_version
from ...stack.dra import as_policy
from ...stack.entitlement.toolkit import builds_nvidia_driver
from ...stack.olm.catalog import read_manifests
from ...stack.olm.extension import EXTENSION
from .support import OPERATOR_RANGES

T = TypeVar("T")
LISTED = (
    *(kinds.NODE, kinds.MACHINE_CONFIG_POOL, kinds.SUBSCRIPTION, kinds.INSTALL_PLAN, EXTENSION),
    *(kinds.CLUSTER_POLICY, kinds.GPU_CLUSTER, kinds.NVIDIA_DRIVER, kinds.DEVICE_CONFIG, kinds.NFD_INSTANCE),
)


@dataclass
class Snapshot:
    objects: dict[Kind, list[Object]] = field(default_factory=dict)
    drains: Sequence[NodeForecast] = ()
    devices: dict[str, list[Device]] = field(default_factory=dict)  # by node, the GPUs under DRA
    unreadable: dict[str, str] = field(default_factory=dict)  # by the kind's name
    catalogue: Catalogue = SHIPPED_MODELS
    now: datetime.datetime = field(default_factory=lambda: datetime.datetime.now(datetime.timezone.utc))

    def all(self, kind: Kind) -> list[Object]:
        return self.objects.get(kind, [])

    def one(self, kind: Kind) -> Object:
        return next(iter(self.all(kind)), {})

    def gpus(self, node: Object, prefer: str | None = None) -> GpuNode:
        return read_gpu_node(node, self.catalogue, prefer, self.devices.get(name_of(node), ()))

    def lacks(self, *needed: Kind) -> bool:
        return any(kind.name in self.unreadable for kind in needed)

    @property
    def running(self) -> str:
        return running_version(self.one(kinds.CLUSTER_VERSION))

    @property
    def policy(self) -> Object:
        """What decides NVIDIA's drivers: the ClusterPolicy, or else a GPUCluster in its form. Empty without either."""
        gpu_cluster = oldest(self.all(kinds.GPU_CLUSTER))
        in_its_place = gpu_cluster and as_policy({**gpu_cluster, "kind": kinds.GPU_CLUSTER.name})
        return oldest(self.all(kinds.CLUSTER_POLICY)) or in_its_place or {}

    @property
    def members(self) -> dict[str, list[Object]]:
        return members_by_pool(self.all(kinds.NODE), self.all(kinds.MACHINE_CONFIG_POOL))


def _attempt(snapshot: Snapshot, what: str, read: Callable[[], T]) -> T | None:
    try:
        return read()
    except ApiError as error:
        # Without the cluster or valid credentials there is nothing to judge.
        if error.status in (0, 401):
            raise
        snapshot.unreadable[what] = str(error)
        return None


def _forecast(cluster: Cluster, snapshot: Snapshot) -> list[NodeForecast]:
    """An upgrade rolls all pools side by side."""
    names = {pool: list(map(name_of, nodes)) for pool, nodes in snapshot.members.items()}
    pools = {name_of(pool): pool for pool in snapshot.all(kinds.MACHINE_CONFIG_POOL)}
    plan = Plan([DrainQueue(own, max_unavailable(pools[pool], len(own))) for pool, own in names.items()], True)
    workloads = read_snapshot(cluster, snapshot.all(kinds.NODE), set(plan.nodes))
    snapshot.unreadable |= workloads.unreadable
    return forecast(workloads, [plan])


def take_snapshot(cluster: Cluster, catalogue: Catalogue) -> Snapshot:
    snapshot = Snapshot(catalogue=catalogue)

    def keep(kind: Kind, read: Callable[[], list[Object]]) -> None:
        snapshot.objects.setdefault(kind, []).extend(_attempt(snapshot, kind.name, read) or ())

    def get(kind: Kind, name: str, namespace: str | None = None) -> None:
        keep(kind, lambda: [item] if (item := cluster.get(kind, name, namespace)) else [])

    def list_all(kind: Kind, **selectors: str) -> None:
        keep(kind, lambda: list(cluster.items(kind, None, **selectors)))

    def read_catalog(spec: Object) -> None:
        keep(kinds.PACKAGE_MANIFEST, lambda: read_manifests(cluster, spec["name"], spec["sourceNamespace"]))

    get(kinds.CLUSTER_VERSION, "version")
    get(kinds.IMAGE_STREAM, "driver-toolkit", "openshift")
    list_all(kinds.CSV, labelSelector=ORIGINALS)
    for kind in LISTED:
        list_all(kind)
    for subscription in snapshot.all(kinds.SUBSCRIPTION):
        if subscription["spec"]["name"] in OPERATOR_RANGES:
            read_catalog(subscription["spec"])
    for name in {note(node, "currentConfig") for node in snapshot.all(kinds.NODE) if builds_nvidia_driver(node)} - {""}:
        get(kinds.MACHINE_CONFIG, name)
    snapshot.devices = _attempt(snapshot, kinds.RESOURCE_SLICE.name, lambda: DraGpus.of(cluster).by_node) or {}
    snapshot.drains = _attempt(snapshot, "the workloads", lambda: _forecast(cluster, snapshot)) or ()
    return snapshot
