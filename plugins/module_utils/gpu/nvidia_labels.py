"""Reads the labels of NVIDIA's GPU Feature Discovery.

Cards are physical, slices are MIG parts of cards, and resources are what a pod can ask for. Each label that counts
something counts a different one of these, depending on how the cards are shared. The device plugin reads its own
configuration, so where its resources disagree with the labels, the resources are what pods get.
"""

from __future__ import annotations

import re
from collections import Counter

from .label_reader import LabelReader
from .models import Model
from .node import GpuNode
from .node_labels import WHOLE_GPU

_PRODUCT = re.compile(r"(?P<card>.*?)(?:-MIG-(?P<profile>.+?))?(?P<shared>-SHARED)?")
_MIG_COUNT = re.compile(r"nvidia\.com/mig-(.+)\.count")
_PROFILE = re.compile(r"(?P<compute>.+g)\.(?P<memory>[0-9]{1,9})gb(?P<extras>.*)")
_VGPU_TYPE = re.compile(r".+-[0-9]+[ABCQ]")
_MIG, _RENAMED = "nvidia.com/mig-", ".shared"
# A surplus beyond this cannot be cards of another model.
MAX_CARDS = 16


def mig_slices_per_card(profile: str, card: Model | None) -> int | None:
    """How many fit: a card has at most seven compute units, and its memory is divided evenly."""
    match = re.fullmatch(r"([1-7])g\.([1-9][0-9]*)gb(\.me)?", profile)
    if match and (int(match[1]) > 3 or match[3]):
        return 1
    if not (match and card and card.memory_mib):
        return None
    return min(7 // int(match[1]), round(card.memory_mib / 1024 / int(match[2]))) or None


def is_same_profile(one: str, other: str) -> bool:
    """NVIDIA's programs have rounded a profile's memory differently, so 3g.21gb is 3g.20gb."""
    first, second = _PROFILE.fullmatch(one), _PROFILE.fullmatch(other)
    if not (first and second) or first.group("compute", "extras") != second.group("compute", "extras"):
        return one == other
    low, high = sorted((int(first["memory"]), int(second["memory"])))
    return high - low <= max(1, high // 10)


def _quotient(total: int, divisor: int | None) -> int | None:
    return total // divisor if divisor and total % divisor == 0 else None


class NvidiaReader(LabelReader):
    def fill(self, gpus: GpuNode) -> None:
        gpus.product = self.labels.get("nvidia.com/gpu.product") or None
        product = _PRODUCT.fullmatch(gpus.product or "")
        assert product
        card = self.catalogue.by_name(product["card"]) if product["card"] else self.pci_model
        gpus.model = re.sub(r"^(NVIDIA|Tesla)-", "", product["card"]) or None
        family = self.labels.get("nvidia.com/gpu.family")
        gpus.family = None if family in ("", "undefined") else family
        gpus.set_card(card)
        gpus.driver_version = self._driver_version()
        if not card and _VGPU_TYPE.fullmatch(product["card"]):
            self.warnings.append("its GPUs are vGPUs, so the model, count and memory are theirs and not the cards'")
        count, memory, replicas = (self.number(f"nvidia.com/gpu.{name}") for name in ("count", "memory", "replicas"))
        gpus.replicas = replicas or 1
        # The count label counts the devices that pods can request, also under the MIG strategy `single`.
        gpus.expected_units = {WHOLE_GPU: count * gpus.replicas} if count else {}
        if product["profile"]:
            self._read_single_mig(gpus, product["profile"], count, card)
            return
        gpus.physical_count, gpus.memory_mib = count or None, memory or None
        slices = {m[1]: n for m in map(_MIG_COUNT.fullmatch, self.labels) if m and (n := self.number(m[0]))}
        all_in_mig_mode = replicas == 0 and self.labels.get("nvidia.com/mig.strategy") == "mixed"
        if slices or all_in_mig_mode or any(name.startswith(_MIG) for name in self.units):
            self._read_mixed_mig(gpus, slices)
        else:
            self._read_whole_cards(gpus, bool(product["shared"]), replicas or 1)
        gpus.physical_count = gpus.physical_count or self.pci_count

    def _driver_version(self) -> str | None:
        parts = (self.labels.get(f"nvidia.com/cuda.driver.{part}") for part in ("major", "minor", "rev"))
        return self.labels.get("nvidia.com/cuda.driver-version.full") or ".".join(filter(None, parts)) or None

    def _sharing_strategy(self, replicated: bool) -> str:
        strategy = self.labels.get("nvidia.com/gpu.sharing-strategy") or "none"
        if strategy in ("time-slicing", "mps"):
            return strategy
        if strategy != "none":
            self.warnings.append(f"the label nvidia.com/gpu.sharing-strategy has the unknown value {strategy!r}")
        return self._implied_strategy() if replicated else "none"

    def _implied_strategy(self) -> str:
        """MPS runs only on a node with this label."""
        return "mps" if self.labels.get("nvidia.com/mps.capable") == "true" else "time-slicing"

    def _replicas(self, resource: str, offered: int, devices: int | None, labelled: int) -> int | None:
        """For a resource whose amount is not its devices times the replicas in the labels."""
        replicas = _quotient(offered, devices)
        outcome = f"so each is taken to have {replicas}" if replicas else "so the replicas are unknown"
        self.warnings.append(
            f"it offers {offered} {resource}, while its labels give the count {devices or 'none'} and "
            f"the replicas {labelled}, {outcome}. Give GPU Feature Discovery the device plugin's configuration"
        )
        return replicas

    def _slice_replicas(self, resource: str, offered: int, slices: int, labelled: int) -> int | None:
        """Fewer whole sets of replicas mean missing slices, which `shortfall` reports."""
        fits = offered <= slices * labelled and offered % labelled == 0
        return labelled if fits else self._replicas(resource, offered, slices, labelled)

    def _read_whole_cards(self, gpus: GpuNode, is_marked_shared: bool, replicas: int) -> None:
        found, cards = self.found(gpus), gpus.physical_count or self.pci_count
        is_renamed, offered = WHOLE_GPU + _RENAMED in found, sum(found.values())
        gpus.sharing = self._sharing_strategy(is_marked_shared or is_renamed or replicas > 1)
        is_shared = gpus.sharing != "none"
        if is_renamed and WHOLE_GPU in found:
            self.warnings.append("it offers both whole and shared GPUs, so the replicas are unknown")
            gpus.replicas, gpus.expected_units = None, {}
        elif offered % replicas or (is_shared and replicas == 1):
            # A card comes with all its replicas, so the label is wrong.
            gpus.replicas = (
                self._replicas(" and ".join(found) or WHOLE_GPU, offered, cards, replicas) if offered else None
            )
            if gpus.replicas == 1 and not is_renamed:
                gpus.sharing = "none"
        elif cards and offered > cards * replicas:
            self._read_surplus(gpus, offered, cards, replicas)

    def _read_surplus(self, gpus: GpuNode, offered: int, cards: int, replicas: int) -> None:
        """With several models in a node the labels describe one, and only the resources count them all."""
        devices, is_multiple = offered // replicas, offered % cards == 0
        if devices - cards > MAX_CARDS or cards == self.pci_count:
            gpus.replicas = self._replicas(WHOLE_GPU, offered, cards, replicas)
            gpus.physical_count = cards if is_multiple else None
            gpus.sharing = self._implied_strategy() if gpus.sharing == "none" else gpus.sharing
            return
        self.warnings.append(
            f"it offers {offered} GPUs to pods, more than the {cards} {gpus.model} in its labels give: "
            "it has cards of another model too, or its labels have not followed a change of sharing"
        )
        # Cluster-wide sharing sets no label on the node. It shows only as a multiple of the number of cards.
        may_be_shared = is_multiple or (gpus.sharing == "none" and "nvidia.com/device-plugin.config" in self.labels)
        if may_be_shared and devices != self.pci_count:
            gpus.physical_count = gpus.replicas = None
            gpus.sharing = None if gpus.sharing == "none" else gpus.sharing
        else:
            gpus.physical_count = devices

    def _read_single_mig(self, gpus: GpuNode, profile: str, slices: int | None, card: Model | None) -> None:
        """Here the count and memory labels are those of slices."""
        gpus.sharing, gpus.memory_mib = "mig", card.memory_mib if card else None
        gpus.physical_count = self.pci_count
        if profile == "INVALID":
            self.warnings.append("its MIG layout is uneven, which the strategy `single` cannot advertise")
            return
        if not gpus.memory_mib:
            self.warnings.append("its labels give only a slice's memory. Add the card's to the catalogue")
        if not slices:
            return
        gpus.slices = {profile: slices}
        gpus.replicas = self._slice_replicas(WHOLE_GPU, sum(self.found(gpus).values()), slices, gpus.replicas or 1)
        per_card = mig_slices_per_card(profile, card)
        # Only a layout named all-<profile> is known to fill each card, and only once it has been applied.
        applied = self.labels.get("nvidia.com/mig.config.state", "success") == "success"
        layout = self.labels.get("nvidia.com/mig.config", "")
        filled = applied and layout.startswith("all-") and is_same_profile(layout.removeprefix("all-"), profile)
        if slices == 1:
            gpus.physical_count = 1
        elif filled or per_card == 1:
            gpus.physical_count = _quotient(slices, per_card) or self.pci_count
        if not gpus.physical_count:
            self.warnings.append("its labels count MIG slices, and do not tell how many cards those are on")

    def _read_mixed_mig(self, gpus: GpuNode, labelled: dict[str, int]) -> None:
        offered: Counter[str] = Counter()
        for name, count in self.found(gpus).items():
            if name.startswith(_MIG):
                offered[name.removeprefix(_MIG).removesuffix(_RENAMED)] += count
        slices, replicas = {}, [gpus.replicas]
        gpus.sharing, gpus.expected_units = "mig", {}
        for label, count in labelled.items():
            respelled = (each for each in offered if each not in labelled and is_same_profile(each, label))
            profile = label if label in offered else next(respelled, label)
            shares = self.number(f"{_MIG}{label}.replicas") or 1
            slices[profile], gpus.expected_units[_MIG + profile] = count, count * shares
            replicas.append(self._slice_replicas(_MIG + profile, offered[profile], count, shares))
        gpus.slices, gpus.replicas = slices, None if None in replicas else max(filter(None, replicas))
        if unlabelled := sorted(offered.keys() - slices.keys()):
            self.warnings.append(
                f"it offers the MIG profiles {', '.join(unlabelled)}, which its labels lack. "
                "See the log of GPU Feature Discovery, and its MIG strategy"
            )
            is_renamed = any(name.endswith(_RENAMED) for name in self.units)
            fits = sum(offered.values()) <= 7 * (gpus.physical_count or MAX_CARDS)
            is_unshared = gpus.replicas == 1 and fits and not is_renamed
            gpus.slices, gpus.replicas = (dict(offered), 1) if is_unshared else (None, None)
