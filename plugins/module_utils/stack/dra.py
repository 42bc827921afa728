"""Whether a cluster hands out its GPUs by Dynamic Resource Allocation (DRA), and whether a new one may."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import GpuFleetError
from ..gpu.catalogue import SHIPPED_MODELS, Catalogue
from ..gpu.dra import AMD_GPU, NVIDIA_GPU, DraGpus, count_by_class
from ..gpu.node import GpuNode
from ..gpu.node_reader import read_gpu_node, read_with_devices
from ..kube.client import Cluster
from ..kube.custom_resources import oldest
from ..kube.dra.devices import Device
from ..kube.dra.reader import Dra
from ..kube.kinds import CLUSTER_POLICY, DEVICE_CONFIG, GPU_CLUSTER, RESOURCE_SLICE, Kind, Object
from ..kube.objects import dig, name_of

DRA, DEVICE_PLUGIN = "dra", "device-plugin"
FORBIDDEN, GRANT_ADVICE = "This account may not read resource.k8s.io", "Apply rbac/plan.yml again."


def read_allocation(typed: str | None, vendor: str) -> str:
    """Empty for whatever the cluster has."""
    allocation = "-".join((typed or "").lower().replace("_", " ").split())
    if allocation not in ("", DRA, DEVICE_PLUGIN):
        raise GpuFleetError(f"{vendor}_operator_allocation is {DRA} or {DEVICE_PLUGIN}, not {typed!r:.100}.")
    return allocation


def require_dra_api(cluster: Cluster) -> None:
    if not cluster.serves(RESOURCE_SLICE):
        raise GpuFleetError(
            f"DRA needs the API {RESOURCE_SLICE.api_version}, which came with OpenShift 4.21, and this cluster does "
            "not serve it. Upgrade the cluster first, or use the device plugin."
        )


def require_plugin_at_work(nodes: Iterable[Object], vendor: str) -> None:
    """For an account that may not read DRA, where the operator's resource does not say who hands out the GPUs."""
    found = (read_gpu_node(node, prefer=vendor) for node in nodes)
    if not any(gpus.vendor == vendor and (gpus.allocatable or gpus.vm_resources) for gpus in found):
        raise GpuFleetError(
            f"{FORBIDDEN}, so it is unknown whether a DRA driver has the {vendor.upper()} cards, which a device "
            f"plugin would hand out again. {GRANT_ADVICE}"
        )


def gpus_of(node: Object, dra: DraGpus | None, catalogue: Catalogue = SHIPPED_MODELS) -> GpuNode:
    """The ResourceSlices are read only for a node that has no GPUs from a device plugin."""
    gpus = read_gpu_node(node, catalogue)
    return gpus if gpus.allocatable or dra is None else read_with_devices(node, dra, catalogue)


def devices_on(node: Object, slices: Iterable[Object]) -> list[Device]:
    """For a wait, which has the ResourceSlices from a watch."""
    own = [item for item in slices if item["spec"].get("nodeName") == name_of(node)]
    return DraGpus(Dra(lambda kind: own if kind == RESOURCE_SLICE else ())).on(name_of(node))


def unheld(node: str, pods: Iterable[Object], dra: DraGpus) -> dict[str, int]:
    """By class, the GPUs that these pods leave. The claim of a test that has just ended keeps its own for a moment."""
    return count_by_class(dra.free_beside(node, {device for pod in pods for device in dra.held_by(pod)}))


def kind_of(policy: Object | None) -> Kind:
    return GPU_CLUSTER if dig(policy, "kind") == GPU_CLUSTER.name else CLUSTER_POLICY


def as_policy(item: Object | None) -> Object | None:
    """A GPUCluster as the ClusterPolicy that would give the same drivers: all from NVIDIADriver resources."""
    if item is None or kind_of(item) != GPU_CLUSTER:
        return item
    tolerations = dig(item, "spec", "daemonsets", "tolerations", default=[])
    return {**item, "spec": {"driver": {"useNvidiaDriverCRD": True}, "daemonsets": {"tolerations": tolerations}}}


def read_gpu_cluster(cluster: Cluster, policy: Object | None) -> Object | None:
    """Beside a ClusterPolicy it does nothing."""
    item = None if policy else oldest(cluster.items(GPU_CLUSTER))
    return {**item, "kind": GPU_CLUSTER.name} if item else None


@dataclass(frozen=True)
class NvidiaSetup:
    """`serves_claims`: there is a DRA driver for GPUs, the operator's or one that was installed apart from it."""

    policy: Object | None
    gpu_cluster: Object | None
    serves_claims: bool
    is_unknown: bool = False  # the account may not look for a driver that was installed apart

    @classmethod
    def read(cls, cluster: Cluster) -> NvidiaSetup:
        policy = oldest(cluster.items(CLUSTER_POLICY))
        return cls.of(policy, read_gpu_cluster(cluster, policy), DraGpus.of(cluster))

    @classmethod
    def of(cls, policy: Object | None, gpu_cluster: Object | None, dra: DraGpus) -> NvidiaSetup:
        if not gpu_cluster and dra.is_forbidden:
            return cls(policy, None, serves_claims=False, is_unknown=True)
        return cls(policy, gpu_cluster, gpu_cluster is not None or NVIDIA_GPU in dra.dra.classes)

    @property
    def uses_dra(self) -> bool:
        """Whether claims are the only way to a GPU."""
        return self.serves_claims and not (self.policy and runs_device_plugin(self.policy["spec"]))

    def will_use_dra(self, typed: str | None) -> bool:
        """For a plan, in which the operator's stage has written nothing."""
        return self.uses_dra or (self.policy is None and read_allocation(typed, "nvidia") == DRA)

    def will_have_gpu_cluster(self, typed: str | None) -> bool:
        return self.gpu_cluster is not None or (not self.serves_claims and self.will_use_dra(typed))


def runs_device_plugin(policy_spec: Object) -> bool:
    return bool(dig(policy_spec, "devicePlugin", "enabled", default=True))


def runs_amd_dra_driver(config_spec: Object | None) -> bool:
    return bool(dig(config_spec, "draDriver", "enable"))


def has_amd_slices(dra: DraGpus) -> bool:
    """The DeviceClass shows nothing: AMD's chart always makes it, and the operator never deletes it."""
    return any(device.driver == AMD_GPU for device in dra.readable.dra.devices)


def amd_serves_claims(cluster: Cluster, dra: DraGpus) -> bool:
    configs = cluster.items(DEVICE_CONFIG)
    return any(runs_amd_dra_driver(config.get("spec")) for config in configs) or has_amd_slices(dra)
