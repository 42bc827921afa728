"""The labels and resources that show a GPU on a node."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ..kube.kinds import Object
from ..kube.objects import labels_of
from .catalogue import SHIPPED_MODELS, Catalogue
from .dra import CLASS_VENDORS
from .models import GPU_CLASSES, NVSWITCH_IDS, VENDOR_IDS, Model
from .pci_scan import PciScan

NFD = "feature.node.kubernetes.io/"
NVIDIA_PRESENT = "nvidia.com/gpu.present"
WHOLE_GPU = "nvidia.com/gpu"
LOAD_TEST_ANNOTATION = "gpufleet.openshift/load-test"
AMD_RULE_LABELS = (f"{NFD}amd-gpu", f"{NFD}amd-vgpu")
VENDORS = ("nvidia", "amd")
# The vendors' operators know no other spellings.
OPERATOR_LABELS = {
    "nvidia": tuple(f"{NFD}pci-{device}.present" for device in ("10de", "0302_10de", "0300_10de")),
    "amd": AMD_RULE_LABELS,
}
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


def vendor_of_resource(resource: str) -> str:
    return CLASS_VENDORS.get(resource) or resource.partition(".")[0]


def nfd_features(node: Object) -> list[str]:
    """Its labels from NFD, without their prefix. None if it has only the one that people set by hand for SR-IOV."""
    features = sorted(label.removeprefix(NFD) for label in labels_of(node) if label.startswith(NFD))
    return [] if features == ["network-sriov.capable"] else features


def labelled_vendors(node: Object) -> list[str]:
    """The vendors whose operators take the node for one of theirs."""
    return [vendor for vendor, labels in OPERATOR_LABELS.items() if "true" in map(labels_of(node).get, labels)]


def possible_gpu_labels(node: Object, is_expected: bool, catalogue: Catalogue = SHIPPED_MODELS) -> list[str]:
    """NFD's PCI labels that may show a GPU, also those that name no vendor or that no operator knows.

    AMD's may be a Radeon on the board, so unless a GPU is expected there they count only in a GPU's class or by id.
    """
    nvidia, amd = VENDOR_IDS["nvidia"], VENDOR_IDS["amd"]
    instinct = [f"0380_{amd}", f"1200_{amd}", *(f"{amd}_{each}" for each in catalogue.device_ids("amd"))]
    marks = (nvidia, "pci-0302.", *([amd] if is_expected else instinct))
    return [label for label in nfd_features(node) if label.startswith("pci-") and any(mark in label for mark in marks)]


@dataclass(frozen=True)
class GpuLabels:
    labels: Mapping[str, str]
    catalogue: Catalogue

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

    def scan(self, vendor: str) -> PciScan:
        return PciScan.read(self.labels, vendor, self.catalogue)

    def pci_model(self, vendor: str) -> Model | None:
        if (scan := self.scan(vendor)).cards:
            return scan.model
        ids = (fields[0] for fields in self.pci_devices(vendor) if fields)
        models = {self.catalogue.by_pci_id(VENDOR_IDS[vendor], device_id) for device_id in ids} - {None}
        return models.pop() if len(models) == 1 else None

    def show_gpu(self, vendor: str, is_offered: bool) -> bool:
        scan = self.scan(vendor)
        if scan.cards or (vendor == "amd" and "true" in map(self.labels.get, AMD_RULE_LABELS)):
            return True
        # Without a device id, the label of the server's own video looks like that of a GPU.
        if self.pci_devices(vendor) and not (scan.is_done and scan.devices):
            return True
        # The vendor's labels outlive a card that was taken out. Without NFD they are all that there is.
        if vendor == "nvidia" and self.labels.get(NVIDIA_PRESENT) == "false":
            return False
        if is_offered:
            return True
        nfd_would_show_it = any(label.startswith(NFD) for label in self.labels) and not any(
            len(fields) == 1 and fields[0] in GPU_CLASSES for fields in self.pci_labels()
        )
        if nfd_would_show_it:
            return False
        if vendor == "nvidia":
            return self.labels.get(NVIDIA_PRESENT) == "true" or "nvidia.com/gpu.product" in self.labels
        return any(label.removeprefix("beta.").startswith("amd.com/gpu.device-id") for label in self.labels)
