"""The NVIDIA nodes of a cluster, with their cards and their driver pods."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...addresses import host_name
from ...gpu.catalogue import Catalogue
from ...gpu.models import Model
from ...gpu.node import card_of, gpu_users_on, labelled_vendors, offering_of
from ...gpu.node_labels import is_gpu_resource, read_node_gpus
from ...kube.client import Cluster
from ...kube.kinds import NODE, POD, Object
from ...kube.objects import dig, is_ready, labels_of, name_of
from .allocatable import is_driver
from .driver_rules import version_numbers
from .labels import UPGRADE_DONE, upgrade_state
from .release import image_parts


@dataclass(frozen=True)
class GpuNode:
    """`live` is None for one that is still to join. `is_working`: it offers GPUs, or pods use them."""

    name: str
    card: Model | None
    live: Object | None
    driver_pods: Sequence[Object] = ()
    is_working: bool = False

    @property
    def labels(self) -> Mapping[str, str]:
        return labels_of(self.live) if self.live else {}

    @property
    def running_branch(self) -> int:
        return next(iter(version_numbers((self.live and offering_of(self.live).driver) or "")), 0)


def card_or_family(catalogue: Catalogue, node: Object | None, named: str | None = None) -> Model | None:
    """A card that the catalogue lacks is known by the family in its labels, which outranks the inventory's word."""
    gpus = read_node_gpus(labels_of(node), {}, catalogue) if node else None
    if gpus and gpus.family and not card_of(catalogue, node):
        return Model(gpus.model or f"{gpus.family} card", family=gpus.family)
    return card_of(catalogue, node, named)


def gpu_nodes(
    cluster: Cluster, named: Iterable[Mapping[str, Any]], catalogue: Catalogue, namespace: str
) -> list[GpuNode]:
    """The named nodes, and all others that the operator serves."""
    live = {name_of(node): node for node in cluster.items(NODE)}
    models = {name: None for name, node in live.items() if "nvidia" in labelled_vendors(node)}
    models |= {host_name(entry["name"]): entry.get("model") for entry in named}
    pods: dict[str, list[Object]] = {}
    for pod in filter(is_driver, cluster.items(POD, namespace)):
        pods.setdefault(pod["spec"].get("nodeName", ""), []).append(pod)

    def is_working(name: str) -> bool:
        if not any(map(is_gpu_resource, dig(live.get(name), "status", "allocatable", default=()))):
            return False
        # The kubelet goes on showing the GPUs of a node that has lost its driver pod.
        return bool((name in pods and offering_of(live[name]).allocatable) or gpu_users_on(cluster, name))

    return [
        GpuNode(
            name, card_or_family(catalogue, live.get(name), model), live.get(name), pods.get(name, ()), is_working(name)
        )
        for name, model in models.items()
    ]


def running_branches(nodes: Iterable[GpuNode]) -> dict[str, int]:
    """By the digests of the drivers that run."""
    return {
        image_parts(container["image"])["version"]: node.running_branch
        for node in nodes
        if node.live and node.running_branch and upgrade_state(node.live) == UPGRADE_DONE
        for pod in filter(is_ready, node.driver_pods)
        for container in dig(pod, "spec", "containers", default=())
    }
