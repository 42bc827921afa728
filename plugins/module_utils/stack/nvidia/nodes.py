"""The NVIDIA nodes of a cluster, with their cards and their driver pods."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...addresses import host_name
from ...gpu.catalogue import Catalogue
from ...gpu.dra import DraGpus
from ...gpu.models import Model
from ...gpu.node_labels import labelled_vendors
from ...gpu.node_reader import read_gpu_node
from ...gpu.pods import gpu_users_on
from ...kube.client import Cluster
from ...kube.dra.devices import Device
from ...kube.kinds import NODE, POD, Object
from ...kube.objects import dig, is_ready, labels_of, name_of
from ..dra import gpus_of
from .allocatable import is_driver
from .driver_rules import version_numbers
from .labels import DEPLOY_DRA_DRIVER, UPGRADE_DONE, upgrade_state
from .release import image_parts


@dataclass(frozen=True)
class DriverNode:
    """A node that gets a driver. `live` is None until it joins. `is_working`: it offers GPUs, or pods use them."""

    name: str
    card: Model | None
    live: Object | None
    driver_pods: Sequence[Object] = ()
    is_working: bool = False
    devices: Sequence[Device] = ()

    @property
    def labels(self) -> Mapping[str, str]:
        return labels_of(self.live) if self.live else {}

    @property
    def running_branch(self) -> int:
        loaded = self.live and read_gpu_node(self.live, devices=self.devices).driver_version
        return next(iter(version_numbers(loaded or "")), 0)


def nvidia_card(catalogue: Catalogue, node: Object | None, devices: Sequence[Device] = ()) -> Model | None:
    """A card that the catalogue lacks is known by the family in its labels."""
    gpus = read_gpu_node(node, catalogue, prefer="nvidia", devices=devices) if node else None
    if gpus and gpus.family and not gpus.card:
        return Model(gpus.model or f"{gpus.family} card", family=gpus.family)
    return gpus.card if gpus else None


def driver_nodes(
    cluster: Cluster, named: Iterable[Mapping[str, Any]], catalogue: Catalogue, namespace: str
) -> list[DriverNode]:
    """The named nodes, and all others that the operator serves."""
    live = {name_of(node): node for node in cluster.items(NODE)}
    models = {name: None for name, node in live.items() if "nvidia" in labelled_vendors(node)}
    models |= {host_name(entry["name"]): entry.get("model") for entry in named}
    pods: dict[str, list[Object]] = {}
    for pod in filter(is_driver, cluster.items(POD, namespace)):
        pods.setdefault(pod["spec"].get("nodeName", ""), []).append(pod)

    dra = DraGpus.of(cluster)

    def driver_node(name: str, model: str | None) -> DriverNode:
        node = live.get(name)
        gpus = gpus_of(node, dra) if node else None
        devices = dra.on(name) if gpus and gpus.allocation == "dra" else ()
        # A DRA driver that is down lists nothing, while the pods keep their GPUs.
        has_offered = gpus and (gpus.advertised or DEPLOY_DRA_DRIVER in labels_of(live[name]))
        # The kubelet goes on showing the GPUs of a node that has lost its driver pod.
        is_working = gpus and has_offered and ((name in pods and gpus.allocatable) or gpu_users_on(cluster, name, dra))
        card = nvidia_card(catalogue, node, devices) or catalogue.best_fit(model)
        return DriverNode(name, card, node, pods.get(name, ()), bool(is_working), devices)

    return [driver_node(name, model) for name, model in models.items()]


def running_branches(nodes: Iterable[DriverNode]) -> dict[str, int]:
    """By the digests of the drivers that run."""
    return {
        image_parts(container["image"])["version"]: node.running_branch
        for node in nodes
        if node.live and node.running_branch and upgrade_state(node.live) == UPGRADE_DONE
        for pod in filter(is_ready, node.driver_pods)
        for container in dig(pod, "spec", "containers", default=())
    }
