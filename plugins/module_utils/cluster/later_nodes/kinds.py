"""A kind of node is the PCI ids of its cards, as in `10de:26b9`. `10de:*` stands for all that vendor's other cards."""

from __future__ import annotations

from collections.abc import Iterable

from ...gpu.catalogue import SHIPPED_MODELS, Catalogue
from ...gpu.models import VENDOR_IDS, Model
from ...gpu.node_labels import VENDORS
from ...gpu.node_reader import read_gpu_node, vendors_of
from ...gpu.pci_scan import PciScan
from ...kube.kinds import Object
from ...kube.objects import labels_of

ANY_DEVICE = "*"


def any_kind(vendor: str) -> str:
    return f"{VENDOR_IDS[vendor]}:{ANY_DEVICE}"


def kinds_of_card(card: Model | None) -> set[str]:
    return {f"{card.vendor_id}:{device_id}" for device_id in card.device_ids} if card else set()


def scanned_kinds(node: Object, catalogue: Catalogue = SHIPPED_MODELS) -> set[str]:
    scans = (PciScan.read(labels_of(node), vendor, catalogue) for vendor in VENDORS)
    return {f"{VENDOR_IDS[scan.vendor]}:{card.device_id}" for scan in scans for card in scan.cards}


def kinds_of(node: Object | None, catalogue: Catalogue = SHIPPED_MODELS, expected: Model | None = None) -> set[str]:
    """What a rule needs to match nodes like this one. Empty for unknown cards, and for cards of several models."""
    if node and (scanned := scanned_kinds(node, catalogue)):
        return scanned if len(scanned) == 1 else set()
    return kinds_of_card((read_gpu_node(node, catalogue).card if node else None) or expected)


def kinds_reaching(nodes: Iterable[Object]) -> set[str]:
    """Every kind whose rule could match one of these nodes."""
    return {
        kind for node in nodes for kind in (*scanned_kinds(node), *kinds_of(node), *map(any_kind, vendors_of(node)))
    }


def name_of_kind(kind: str, catalogue: Catalogue = SHIPPED_MODELS) -> str:
    names = dict.fromkeys(model.name for model in catalogue.models if kind in kinds_of_card(model))
    return " or ".join(names) or f"card {kind}"
