"""What the readers of each vendor's node labels start from."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from .catalogue import Catalogue
from .models import Model
from .node import GpuNode


@dataclass
class LabelReader(ABC):
    """`units` are this vendor's allocatable resources, and `pci_model` and `pci_count` are what NFD's labels show."""

    labels: Mapping[str, str]
    units: Mapping[str, int]
    pci_model: Model | None
    pci_count: int | None
    catalogue: Catalogue
    warnings: list[str]

    @abstractmethod
    def fill(self, gpus: GpuNode) -> None: ...

    def found(self, gpus: GpuNode) -> dict[str, int]:
        """`units` with the unhealthy devices, which stay in the capacity."""
        return {name: max(count, gpus.capacity.get(name, 0)) for name, count in self.units.items()}

    def number(self, label: str) -> int | None:
        value = self.labels.get(label)
        if value is not None and not re.fullmatch(r"[0-9]{1,9}", value):
            if (warning := f"the label {label} is {value!r}, not a whole number") not in self.warnings:
                self.warnings.append(warning)
            return None
        return None if value is None else int(value)
