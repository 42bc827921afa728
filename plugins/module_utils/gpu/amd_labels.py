"""Reads the labels of AMD's node labeller.

Its device ids count PCI devices. Its sizes and compute units count what pods can request, which on a partitioned card
is each partition. It labels a node once, when it starts, so the resources may be newer than the labels.
"""

from __future__ import annotations

import re

from .label_reader import LabelReader
from .models import VENDOR_IDS, Model
from .node import ALL_UNITS, GpuNode

# The models that can be partitioned: a card's compute units, and its partitions in the mode CPX.
_PARTITIONABLE = {
    "MI300A": (228, 6),
    "MI308X": (80, 4),
    "MI300X": (304, 8),
    "MI325X": (304, 8),
    "MI350X": (256, 8),
    "MI355X": (256, 8),
}
_PARTITIONS_PER_CARD = {"spx": 1, "dpx": 2, "tpx": 3, "qpx": 4}
_MODE = re.compile(r"[a-z]px_nps[0-9]+")
# The labeller writes the first, and the operator's source names the second.
_MODE_LABELS = ("amd.com/gpu.compute-memory-partition", "amd.com/compute-memory-partition")


def _is_whole(mode: str) -> bool:
    return mode.startswith("spx")


def _partitions_per_card(mode: str, card: Model | None) -> int | None:
    if mode.startswith("cpx") and card and card.name in _PARTITIONABLE:
        return _PARTITIONABLE[card.name][1]
    return _PARTITIONS_PER_CARD.get(mode[:3])


def _mode_with(partitions: float, card: Model | None) -> str | None:
    """The compute mode that divides a card into this many."""
    modes = ("cpx", *_PARTITIONS_PER_CARD)
    return next((mode for mode in modes if _partitions_per_card(mode, card) == partitions), None)


def _cards_in(modes: dict[str, int], card: Model | None) -> int | None:
    cards = 0
    for mode, count in modes.items():
        per_card = _partitions_per_card(mode, card)
        if not per_card or count % per_card:
            return None
        cards += count // per_card
    return cards or None


class AmdReader(LabelReader):
    def fill(self, gpus: GpuNode) -> None:
        gpus.product = self._value("product-name")
        counts = self._counts("device-id")
        ids = [each.lower().removeprefix("0x") for each in sorted(self._values("device-id"))]
        by_id = (self.catalogue.by_pci_id(VENDOR_IDS["amd"], each) for each in ids)
        card = next(filter(None, by_id), None) or self.catalogue.by_name(gpus.product or "") or self.pci_model
        gpus.model = re.sub(r"^(AMD_)?(Instinct_)?", "", gpus.product or "") or None
        gpus.set_card(card)
        gpus.driver_version = self.labels.get("amd.com/gpu.driver-version") or None
        gpus.memory_mib = self._memory_mib()
        gpus.physical_count = None if None in counts.values() else sum(filter(None, counts.values())) or None
        totals = (sum(filter(None, self._counts(kind).values())) for kind in ("vram", "cu-count", "simd-count"))
        labelled = max(*totals, gpus.physical_count or 0)
        gpus.expected_units = {ALL_UNITS: labelled} if labelled else {}
        if len(ids) > 1:
            self.warnings.append(f"it has cards of several models ({', '.join(ids)}), and one is shown")
        offered = sum(self.found(gpus).values())
        modes = self._modes(gpus, offered, labelled)
        if modes is None:
            self._read_disagreement(gpus, offered, labelled)
        elif not all(map(_is_whole, modes)):
            self._read_partitions(gpus, modes, is_virtual=bool(card and card.virtual_function_id in ids))
        else:
            self._read_whole_cards(gpus, offered, bool(modes), is_counted=bool(counts))

    def _value(self, kind: str) -> str | None:
        return self.labels.get(f"amd.com/gpu.{kind}") or self.labels.get(f"beta.amd.com/gpu.{kind}") or None

    def _counters(self, kind: str) -> dict[str, str]:
        """By value, the label that counts its devices. The labeller never deletes those of a node that was uneven."""
        prefixes, current = (f"amd.com/gpu.{kind}.", f"beta.amd.com/gpu.{kind}."), self._value(kind)
        found = {key.removeprefix(each): key for each in prefixes for key in self.labels if key.startswith(each)}
        return {current: found[current]} if current in found else found

    def _counts(self, kind: str) -> dict[str, int | None]:
        return {value: self.number(label) for value, label in self._counters(kind).items()}

    def _values(self, kind: str) -> list[str]:
        """Older labellers, and any on a node with several values, have them only in the counters' keys."""
        return [current] if (current := self._value(kind)) else list(self._counters(kind))

    def _memory_mib(self) -> int | None:
        sizes = self._values("vram")
        if len(sizes) != 1:
            return None
        match = re.fullmatch(r"([0-9]{1,9})([GM])", sizes[0])
        if not match:
            self.warnings.append(f"the label amd.com/gpu.vram is {sizes[0]!r}, not a size such as 192G")
        return (int(match[1]) * (1024 if match[2] == "G" else 1) or None) if match else None

    def _mode_by_size(self, gpus: GpuNode) -> str | None:
        """From the share of a card that one device has. Compute units come first: older labels give a card's memory."""
        card = gpus.card
        if not card or card.name not in _PARTITIONABLE:
            return None
        units = self._values("cu-count")
        if len(units) == 1 and re.fullmatch("[1-9][0-9]{0,8}", units[0]):
            return _mode_with(round(_PARTITIONABLE[card.name][0] / int(units[0])), card)
        if card.form == "apu":
            return None  # the kernel decides how much of the shared memory it has
        return (
            _mode_with(round(card.memory_mib / gpus.memory_mib), card) if card.memory_mib and gpus.memory_mib else None
        )

    def _modes(self, gpus: GpuNode, offered: int, labelled: int) -> dict[str, int] | None:
        """The devices by partition mode. Empty if nothing shows a mode, and None if the evidence disagrees."""
        named = {name.removeprefix("amd.com/"): count for name, count in self.found(gpus).items()}
        if by_resource := {name: count for name, count in named.items() if _MODE.fullmatch(name)}:
            return by_resource
        card, cards = gpus.card, gpus.physical_count
        stated = next((value for value in map(self.labels.get, _MODE_LABELS) if value and _MODE.fullmatch(value)), None)
        mode = stated or self._mode_by_size(gpus)
        if not cards:
            return {mode: max(offered, labelled)} if mode else {}
        if offered and offered == cards < labelled:
            return None
        devices = max(offered, labelled)
        if devices == cards:
            return {mode: devices} if mode else {}
        if mode and _partitions_per_card(mode, card) in (None, devices / cards):
            return {mode: devices}
        can_be_partitioned = card.family not in ("cdna1", "cdna2") if card else labelled > cards
        # Partitions that no mode explains are those of cards in different modes.
        return {_mode_with(devices / cards, card) or "": devices} if can_be_partitioned else None

    def _read_whole_cards(self, gpus: GpuNode, offered: int, is_certain: bool, is_counted: bool) -> None:
        size = gpus.card.memory_mib if gpus.card else None
        is_whole_size = bool(size and gpus.memory_mib and gpus.memory_mib > 0.9 * size)
        if not is_counted and (is_certain or is_whole_size):
            gpus.physical_count = offered or None
        gpus.physical_count = gpus.physical_count or self.pci_count
        if any(_MODE.fullmatch(name.removeprefix("amd.com/")) for name in self.units):
            # The labels may still be those of the partitions that it had.
            gpus.expected_units = {ALL_UNITS: gpus.physical_count} if gpus.physical_count else {}
            gpus.memory_mib = gpus.memory_mib if is_whole_size else size or gpus.memory_mib

    def _read_disagreement(self, gpus: GpuNode, offered: int, labelled: int) -> None:
        self.warnings.append(
            f"it offers {offered} GPUs to pods, while its labels give {labelled} on {gpus.physical_count} cards, so "
            "its sharing is unknown. After a change of partitions, restart the node labeller and the device plugin"
        )
        gpus.sharing = gpus.replicas = gpus.slices = None
        if offered == gpus.physical_count:
            gpus.memory_mib = self._card_memory_mib(gpus)

    def _read_partitions(self, gpus: GpuNode, modes: dict[str, int], is_virtual: bool) -> None:
        gpus.sharing, gpus.memory_mib = "partition", self._card_memory_mib(gpus)
        devices = sum(modes.values())
        if "" in modes or not devices:
            gpus.slices = None
            self.warnings.append("its cards are partitioned, and its labels do not tell how")
        else:
            gpus.slices = {mode: count for mode, count in modes.items() if not _is_whole(mode)}
        if is_virtual and gpus.physical_count in (None, devices):
            # Each virtual function is a partition, and the hypervisor may have taken them from any of its cards.
            gpus.physical_count = None
        elif not gpus.physical_count:
            gpus.physical_count = _cards_in(modes, gpus.card) or self.pci_count
        elif _cards_in(modes, gpus.card) == gpus.physical_count:
            gpus.expected_units = {ALL_UNITS: devices}
        if not gpus.physical_count:
            self.warnings.append("its labels count partitions, and do not tell how many cards those are on")

    def _card_memory_mib(self, gpus: GpuNode) -> int | None:
        """The label has a card's size only if it was counted once for each card, or is near the catalogue's."""
        size, labelled = gpus.card.memory_mib if gpus.card else None, gpus.memory_mib
        if size:
            return labelled if labelled and labelled > 0.9 * size else size
        if labelled and list(self._counts("vram").values()) == [gpus.physical_count]:
            return labelled
        self.warnings.append("its labels give only a partition's memory. Add the card's to the catalogue")
        return None
