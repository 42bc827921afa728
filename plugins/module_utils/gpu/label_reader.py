"""What the readers of each vendor's node labels start from, and what they find."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from .catalogue import Catalogue
from .models import Model

# In place of a resource's name, where the labels do not tell which one it is.
ALL_UNITS = "GPUs"


@dataclass
class NodeGpus:
    """None is unknown. `slices` counts MIG instances by profile; `memory_mib` is that of one whole card.

    `units_due` is what the node offers, by resource, when every device in its labels is healthy.
    """

    vendor: str
    model: str | None = None
    product: str | None = None
    system: str | None = None
    family: str | None = None
    physical_count: int | None = None
    memory_mib: int | None = None
    sharing: str = "none"
    replicas: int = 1
    slices: dict[str, int] = field(default_factory=dict)
    driver_version: str | None = None
    units_due: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def name_after(self, model: Model | None) -> None:
        if model:
            self.model, self.system, self.family = model.name, model.system, model.family or self.family


@dataclass
class LabelReader(ABC):
    """`units` are this vendor's allocatable resources, and `pci_model` is the model that NFD's labels show."""

    labels: Mapping[str, str]
    units: Mapping[str, int]
    pci_model: Model | None
    catalogue: Catalogue
    warnings: list[str] = field(default_factory=list)

    @abstractmethod
    def read(self) -> NodeGpus: ...

    def number(self, label: str) -> int | None:
        value = self.labels.get(label)
        if value is not None and not re.fullmatch(r"[0-9]{1,9}", value):
            self.warnings.append(f"the label {label} is {value!r}, not a whole number")
            return None
        return None if value is None else int(value)
