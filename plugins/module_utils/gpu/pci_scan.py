"""The labels in which the collection's NodeFeatureRules list a node's cards, so that no driver is needed to know them.

A card's label has its class, vendor, device and subsystem ids. Its value counts the devices that one rule has matched.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from .catalogue import Catalogue
from .models import VENDOR_IDS, Model

PREFIX = "feature.node.kubernetes.io/gpufleet-"
CARD_TEMPLATE = (
    "{{ range .pci.device }}" + PREFIX + "card-{{ .class }}_{{ .vendor }}_{{ .device }}_{{ .subsystem_device }}"
    "={{ len $.pci.device }}\n{{ end }}"
)
VGA = "0300"
# Each list is counted on its own, since AMD's VGA devices include on-board video.
COUNTED_CLASSES = {"nvidia": ([VGA, "0302"],), "amd": (["0380", "1200"], [VGA])}
_CARD = re.compile(re.escape(PREFIX) + "card-" + "_".join(["([0-9a-f]{4})"] * 4))


def scanned_label(vendor: str) -> str:
    """On every node that NFD has searched for this vendor's cards, also if it found none."""
    return f"{PREFIX}{vendor}.scanned"


@dataclass(frozen=True)
class ScannedCard:
    pci_class: str
    device_id: str
    model: Model | None
    counted: int
    is_gpu: bool

    @property
    def is_virtual(self) -> bool:
        return self.model is not None and self.device_id == self.model.virtual_function_id


@dataclass(frozen=True)
class PciScan:
    """What NFD has found of one vendor on one node."""

    vendor: str
    devices: list[ScannedCard]
    is_done: bool

    @classmethod
    def read(cls, labels: Mapping[str, str], vendor: str, catalogue: Catalogue) -> PciScan:
        devices = []
        for label, value in labels.items():
            if (match := _CARD.fullmatch(label)) and match[2] == VENDOR_IDS[vendor]:
                pci_class, vendor_id, device_id, subsystem_id = match.groups()
                model = catalogue.by_pci_id(vendor_id, device_id, subsystem_id)
                counted = int(value) if re.fullmatch("[0-9]{1,4}", value) else 0
                is_video = (vendor, pci_class) == ("amd", VGA) and model is None
                devices.append(ScannedCard(pci_class, device_id, model, counted, not is_video))
        return cls(vendor, devices, scanned_label(vendor) in labels)

    @property
    def cards(self) -> list[ScannedCard]:
        return [device for device in self.devices if device.is_gpu]

    @property
    def model(self) -> Model | None:
        """None also for cards of several models, of which a driver choice must not see just one."""
        models = {card.model for card in self.cards}
        return models.pop() if len(models) == 1 else None

    @property
    def count(self) -> int | None:
        """None where a count includes on-board video, or both a card and its virtual functions."""
        total = 0
        for classes in COUNTED_CLASSES[self.vendor]:
            devices = [device for device in self.devices if device.pci_class in classes]
            if any(device.is_gpu for device in devices):
                if len({(device.is_gpu, device.is_virtual) for device in devices}) > 1:
                    return None
                total += max(device.counted for device in devices)
        return total or None
