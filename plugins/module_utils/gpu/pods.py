"""Which pods use GPUs."""

from __future__ import annotations

from ..kube.client import Cluster
from ..kube.kinds import POD, Object
from ..kube.quantities import has_finished, pod_requests
from .node_labels import is_gpu_resource


def gpu_requests(pod: Object) -> dict[str, int]:
    return {name: count for name, count in pod_requests(pod).items() if count and is_gpu_resource(name)}


def gpu_users_on(cluster: Cluster, node: str) -> list[Object]:
    pods = cluster.items(POD, fieldSelector=f"spec.nodeName={node}")
    return [pod for pod in pods if not has_finished(pod) and gpu_requests(pod)]
