"""Which pods use GPUs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ..kube.client import Cluster
from ..kube.dra.claims import claimed_resources, claims_of
from ..kube.kinds import POD, Object
from ..kube.quantities import has_finished, pod_requests
from .dra import DraGpus
from .node_labels import is_gpu_resource


def gpu_requests(pod: Object) -> dict[str, int]:
    return {name: count for name, count in pod_requests(pod).items() if count and is_gpu_resource(name)}


def counted_requests(pod: Object) -> dict[str, int]:
    """Less those that the scheduler has turned into a claim, because a device class stands in for the resource."""
    return {name: count for name, count in gpu_requests(pod).items() if name not in claimed_resources(pod)}


def gpus_held(pods: Iterable[Object], dra: DraGpus) -> dict[str, int]:
    """By resource or device class. A device that several of the pods share counts once."""
    counted: Counter[str] = Counter()
    devices = set()
    for pod in pods:
        counted.update(counted_requests(pod))
        devices |= dra.held_by(pod)
    return {**counted, **dra.count(devices)}


def uses_gpu(pod: Object, dra: DraGpus) -> bool:
    """A claim that the account may not read counts as one for a GPU."""
    return bool(gpu_requests(pod) or (claims_of(pod) and (dra.is_forbidden or dra.held_by(pod))))


def gpu_users_on(cluster: Cluster, node: str, dra: DraGpus) -> list[Object]:
    """`dra` keeps the claims that it has read, so each round of a wait needs a new one."""
    pods = cluster.items(POD, fieldSelector=f"spec.nodeName={node}")
    return [pod for pod in pods if not has_finished(pod) and uses_gpu(pod, dra)]
