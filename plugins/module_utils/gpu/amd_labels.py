"""Reads the labels of AMD's node labeller."""

from __future__ import annotations

import re

from .label_reader import LabelReader
from .models import VENDOR_IDS
from .node import ALL_UNITS, GpuNode

# Older labellers, and any on a node with several sizes, put the size in the key and a count in the value.
_SIZE = re.compile(r"(?:beta\.)?amd\.com/gpu\.vram\.([0-9]+[GM])")
_COUNT = re.compile(r"(?:beta\.)?amd\.com/gpu\.device-id\.([0-9a-f]{4})")


class AmdReader(LabelReader):
    def fill(self, gpus: GpuNode) -> None:
        gpus.product = self.labels.get("amd.com/gpu.product-name") or None
        counts = {match[1]: self.number(match[0]) for match in map(_COUNT.fullmatch, self.labels) if match}
        device_id = self.labels.get("amd.com/gpu.device-id", min(counts, default="")).lower().removeprefix("0x")
        card = (
            self.catalogue.by_pci_id(VENDOR_IDS["amd"], device_id)
            or self.catalogue.by_name(gpus.product or "")
            or self.pci_model
        )
        gpus.model = re.sub(r"^AMD_(Instinct_)?", "", gpus.product or "") or None
        gpus.set_card(card)
        gpus.driver_version = self.labels.get("amd.com/gpu.driver-version") or None
        gpus.memory_mib = self._memory_mib()
        whole = card and card.memory_mib and gpus.memory_mib and gpus.memory_mib > 0.9 * card.memory_mib
        partitioned = not self.labels.get("amd.com/compute-memory-partition", "spx").startswith("spx") or any(
            not name.startswith(("amd.com/gpu", "amd.com/spx")) for name in self.units
        )
        if counts and None not in counts.values():
            gpus.physical_count = sum(filter(None, counts.values())) or None
        elif not counts and whole and not partitioned:
            gpus.physical_count = sum(self.units.values()) or None
        # The sizes count each partition of a card. The same counts stand with and without `beta.`.
        by_size = {match[1]: self.number(match[0]) or 0 for match in map(_SIZE.fullmatch, self.labels) if match}
        if due := max(sum(by_size.values()), gpus.physical_count or 0):
            gpus.expected_units = {ALL_UNITS: due}
        if partitioned and not whole:
            gpus.memory_mib = card.memory_mib if card else None
        if len(counts) > 1:
            self.warnings.append(f"it has cards of several models ({', '.join(sorted(counts))}), and one is shown")

    def _memory_mib(self) -> int | None:
        sizes = {match[1] for match in map(_SIZE.fullmatch, self.labels) if match}
        value = self.labels.get("amd.com/gpu.vram", sizes.pop() if len(sizes) == 1 else None)
        match = re.fullmatch(r"([0-9]{1,9})([GM])", value or "")
        if value is not None and not match:
            self.warnings.append(f"the label amd.com/gpu.vram is {value!r}, not a size such as 192G")
        return (int(match[1]) * (1024 if match[2] == "G" else 1) or None) if match else None
