"""What a Node says about its NVIDIA GPUs."""

from __future__ import annotations

from dataclasses import dataclass

from ..kube.kinds import Object
from ..kube.objects import dig, labels_of
from ..kube.quantities import amounts

NFD_PREFIX = "feature.node.kubernetes.io/"
# The GPU Operator knows no other spelling.
PCI_LABELS = tuple(f"{NFD_PREFIX}pci-{device}.present" for device in ("10de", "0302_10de", "0300_10de"))
WHOLE_GPU = "nvidia.com/gpu"


@dataclass(frozen=True)
class NodeGpus:
    """`cards` is None while GPU Feature Discovery has not counted them, or counts MIG slices instead."""

    product: str | None
    cards: int | None
    driver: str | None
    divided: bool
    allocatable: dict[str, int]

    def as_data(self) -> dict[str, object]:
        return {"product": self.product, "cards": self.cards, "driver": self.driver, "allocatable": self.allocatable}


def has_pci_label(node: Object) -> bool:
    return any(labels_of(node).get(label) == "true" for label in PCI_LABELS)


def gpus_of(node: Object) -> NodeGpus:
    labels = {key.removeprefix("nvidia.com/"): v for key, v in labels_of(node).items() if key.startswith("nvidia.com/")}
    offered = amounts(dig(node, "status", "allocatable"))
    allocatable = {k: n for k, n in offered.items() if n and k.startswith((WHOLE_GPU, "nvidia.com/mig-"))}
    product, count = labels.get("gpu.product", ""), labels.get("gpu.count", "")
    old_style_driver = ".".join(filter(None, (labels.get(f"cuda.driver.{part}") for part in ("major", "minor", "rev"))))
    return NodeGpus(
        product=product or None,
        cards=int(count) if count.isdecimal() and "-MIG-" not in product else None,
        driver=labels.get("cuda.driver-version.full") or old_style_driver or None,
        divided="-MIG-" in product or labels.get("gpu.replicas", "1") != "1" or bool(allocatable.keys() - {WHOLE_GPU}),
        allocatable=allocatable,
    )
