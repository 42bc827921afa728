"""What a Node says about its GPUs, and which pods use them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from ..kube.client import Cluster
from ..kube.kinds import POD, Object
from ..kube.objects import dig, labels_of
from ..kube.quantities import amounts, has_finished, pod_requests
from .catalogue import Catalogue
from .label_reader import ALL_UNITS, NodeGpus
from .models import Model
from .node_labels import AMD_RULE_LABELS, NFD, is_gpu_resource, read_node_gpus

# The vendors' operators know no other spellings.
OPERATOR_LABELS = {
    "nvidia": tuple(f"{NFD}pci-{device}.present" for device in ("10de", "0302_10de", "0300_10de")),
    "amd": AMD_RULE_LABELS,
}
SHIPPED_MODELS = Catalogue()


@dataclass(frozen=True)
class Offering:
    """None is unknown. `divided`: the allocatable resources are parts or shares of cards.

    `shortfall` says what the node has and does not offer, and is empty if it offers all.
    """

    vendor: str | None
    product: str | None
    cards: int | None
    driver: str | None
    divided: bool
    allocatable: dict[str, int]
    shortfall: str = ""

    def as_data(self) -> dict[str, object]:
        return {key: value for key, value in asdict(self).items() if key not in ("divided", "shortfall")}


def nfd_features(node: Object) -> list[str]:
    """Its labels from NFD, without their prefix."""
    return sorted(label.removeprefix(NFD) for label in labels_of(node) if label.startswith(NFD))


def labelled_vendors(node: Object) -> list[str]:
    return [vendor for vendor, labels in OPERATOR_LABELS.items() if "true" in map(labels_of(node).get, labels)]


def _shortfall(gpus: NodeGpus, allocatable: Mapping[str, int], capacity: Mapping[str, int]) -> str:
    """A device that the plugin finds unhealthy stays in the capacity; one that it never found shows only in labels."""
    counts = [(name, count, capacity.get(name, 0)) for name, count in allocatable.items()]
    for name, due in gpus.units_due.items():
        offered = sum(count for own, count in allocatable.items() if name in (own.removesuffix(".shared"), ALL_UNITS))
        counts.append((name, offered, due))
    return next(
        (f"{offered} of its {due} {name} are allocatable" for name, offered, due in counts if offered < due), ""
    )


def offering_of(node: Object, catalogue: Catalogue = SHIPPED_MODELS) -> Offering:
    """The catalogue matters only to `cards`, and only where they are divided."""
    offered = amounts(dig(node, "status", "allocatable"))
    allocatable = {name: count for name, count in offered.items() if count and is_gpu_resource(name)}
    gpus = read_node_gpus(labels_of(node), allocatable, catalogue)
    if gpus is None:
        return Offering(None, None, None, None, False, allocatable)
    divided = gpus.sharing != "none" or bool(allocatable.keys() - {f"{gpus.vendor}.com/gpu"})
    shortfall = _shortfall(gpus, allocatable, amounts(dig(node, "status", "capacity")))
    return Offering(
        gpus.vendor, gpus.product, gpus.physical_count, gpus.driver_version, divided, allocatable, shortfall
    )


def card_of(catalogue: Catalogue, node: Object | None, named: str | None = None) -> Model | None:
    """The model that the node's labels show or, before there are any, the one that the inventory names."""
    gpus = read_node_gpus(labels_of(node), {}, catalogue) if node else None
    if gpus and gpus.model and (seen := catalogue.by_name(gpus.model)):
        return seen
    return next(iter(catalogue.fitting(named or "")), None)


def vendor_of_resource(resource: str) -> str:
    return resource.partition(".")[0]


def gpu_requests(pod: Object) -> dict[str, int]:
    return {name: count for name, count in pod_requests(pod).items() if count and is_gpu_resource(name)}


def gpu_users_on(cluster: Cluster, node: str) -> list[Object]:
    pods = cluster.items(POD, fieldSelector=f"spec.nodeName={node}")
    return [pod for pod in pods if not has_finished(pod) and gpu_requests(pod)]
