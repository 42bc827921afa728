"""The labels and resources that show a GPU on a node, and whose it is. That vendor's reader tells the rest."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from .amd_labels import AmdReader
from .catalogue import Catalogue
from .label_reader import NodeGpus
from .models import GPU_CLASSES, NVSWITCH_IDS, VENDOR_IDS, Model
from .nvidia_labels import NvidiaReader

NFD = "feature.node.kubernetes.io/"
NVIDIA_PRESENT = "nvidia.com/gpu.present"
AMD_RULE_LABELS = (f"{NFD}amd-gpu", f"{NFD}amd-vgpu")
VENDORS = ("nvidia", "amd")
# Both vendors also advertise NICs under their domains.
_RESOURCES = {
    "nvidia": re.compile(r"nvidia\.com/(gpu(\.shared)?|mig-.+)"),
    "amd": re.compile(r"amd\.com/(gpu|[a-z]px_nps\d+)"),
}
GPU_RESOURCE_PATTERN = "|".join(pattern.pattern for pattern in _RESOURCES.values())
_PCI_LABEL = re.compile(re.escape(NFD) + r"pci-([0-9a-f]{4}(?:_[0-9a-f]{4})*)\.present")


def is_gpu_resource(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in _RESOURCES.values())


def presence_labels(vendor: str) -> list[str]:
    """The labels that are "true" on a node with this vendor's GPU, as NFD spells them with and without the class."""
    fields = [VENDOR_IDS[vendor], *(f"{pci_class}_{VENDOR_IDS[vendor]}" for pci_class in GPU_CLASSES)]
    derived = [NVIDIA_PRESENT] if vendor == "nvidia" else AMD_RULE_LABELS
    return [*(f"{NFD}pci-{spelling}.present" for spelling in fields), *derived]


class _Node:
    def __init__(self, labels: Mapping[str, str], allocatable: Mapping[str, int], catalogue: Catalogue) -> None:
        self.labels = labels
        self.allocatable = allocatable
        self.catalogue = catalogue

    def pci_labels(self) -> Iterator[list[str]]:
        """NFD joins the fields that it is configured with, in the order class, vendor, device."""
        for label, value in self.labels.items():
            if value == "true" and (match := _PCI_LABEL.fullmatch(label)):
                yield match[1].split("_")

    def pci_devices(self, vendor: str) -> list[list[str]]:
        """For each PCI label that shows one of this vendor's GPUs, the fields after the vendor."""
        vendor_id = VENDOR_IDS[vendor]
        without_class = (fields[1:] if fields[0] in GPU_CLASSES else fields for fields in self.pci_labels())
        return [
            fields[1:]
            for fields in without_class
            if fields[:1] == [vendor_id] and (not fields[1:] or self._may_be_gpu(vendor_id, fields[1]))
        ]

    def _may_be_gpu(self, vendor_id: str, device_id: str) -> bool:
        is_switch = vendor_id == VENDOR_IDS["nvidia"] and device_id in NVSWITCH_IDS
        return not is_switch and self.catalogue.is_gpu(vendor_id, device_id, "0302")

    def model_by_pci_label(self, vendor: str) -> Model | None:
        ids = (fields[0] for fields in self.pci_devices(vendor) if fields)
        models = {self.catalogue.by_pci_id(VENDOR_IDS[vendor], device_id) for device_id in ids} - {None}
        return models.pop() if len(models) == 1 else None

    def units(self, vendor: str) -> dict[str, int]:
        return {name: n for name, n in self.allocatable.items() if n and _RESOURCES[vendor].fullmatch(name)}

    def has(self, vendor: str) -> bool:
        if self.pci_devices(vendor) or (vendor == "amd" and "true" in map(self.labels.get, AMD_RULE_LABELS)):
            return True
        # The vendor's labels outlive a card that was taken out. Without NFD they are all that there is.
        if vendor == "nvidia" and self.labels.get(NVIDIA_PRESENT) == "false":
            return False
        if self.units(vendor):
            return True
        nfd_would_show_it = any(label.startswith(NFD) for label in self.labels) and not any(
            len(fields) == 1 and fields[0] in GPU_CLASSES for fields in self.pci_labels()
        )
        if nfd_would_show_it:
            return False
        if vendor == "nvidia":
            return self.labels.get(NVIDIA_PRESENT) == "true" or "nvidia.com/gpu.product" in self.labels
        return any(label.removeprefix("beta.").startswith("amd.com/gpu.device-id") for label in self.labels)


def read_node_gpus(labels: Mapping[str, str], allocatable: Mapping[str, int], catalogue: Catalogue) -> NodeGpus | None:
    """None for a node without a GPU."""
    node = _Node(labels, allocatable, catalogue)
    vendors = [vendor for vendor in VENDORS if node.has(vendor)]
    if not vendors:
        return None
    # Of two vendors, the one whose cards pods can use: the other may be an integrated GPU.
    vendor = max(vendors, key=lambda name: bool(node.units(name)))
    reader_class = NvidiaReader if vendor == "nvidia" else AmdReader
    reader = reader_class(labels, node.units(vendor), node.model_by_pci_label(vendor), catalogue)
    gpus = reader.read()
    gpus.warnings = reader.warnings
    if len(vendors) > 1:
        gpus.warnings.append(f"it has GPUs of both vendors, and only its {vendor} ones are described")
    return gpus
