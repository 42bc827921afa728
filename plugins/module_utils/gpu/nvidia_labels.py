"""Reads the labels of NVIDIA's GPU Feature Discovery.

Cards are physical, slices are MIG parts of cards, and resources are what a pod can ask for. Each label that counts
something counts a different one of these, depending on how the cards are shared.
"""

from __future__ import annotations

import re

from .label_reader import LabelReader
from .models import Model
from .node import GpuNode

_PRODUCT = re.compile(r"(?P<card>.*?)(?:-MIG-(?P<profile>.+?))?(?P<shared>-SHARED)?")
_MIG_COUNT = re.compile(r"nvidia\.com/mig-(.+)\.count")


def mig_slices_per_card(profile: str, card: Model | None) -> int | None:
    """How many fit: a card has at most seven compute units, and its memory is divided evenly."""
    match = re.fullmatch(r"([1-7])g\.([1-9][0-9]*)gb(\.me)?", profile)
    if match and (int(match[1]) > 3 or match[3]):
        return 1
    if not (match and card and card.memory_mib):
        return None
    return min(7 // int(match[1]), round(card.memory_mib / 1024 / int(match[2]))) or None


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
        count, memory, replicas = (self.number(f"nvidia.com/gpu.{name}") for name in ("count", "memory", "replicas"))
        gpus.replicas = replicas or 1
        gpus.slices = {m[1]: n for m in map(_MIG_COUNT.fullmatch, self.labels) if m and (n := self.number(m[0]))}
        # The count label counts the devices that pods can request, also under the MIG strategy `single`.
        gpus.expected_units = {"nvidia.com/gpu": count * gpus.replicas} if count else {}
        if product["profile"]:
            self._read_single_mig(gpus, product["profile"], count, card)
            return
        gpus.physical_count, gpus.memory_mib = count or None, memory or None
        all_in_mig_mode = replicas == 0 and self.labels.get("nvidia.com/mig.strategy") == "mixed"
        if gpus.slices or all_in_mig_mode or any("/mig-" in name for name in self.units):
            gpus.sharing = "mig"
            shares = {profile: self.number(f"nvidia.com/mig-{profile}.replicas") or 1 for profile in gpus.slices}
            gpus.replicas = max([gpus.replicas, *shares.values()])
            gpus.expected_units = {f"nvidia.com/mig-{name}": n * shares[name] for name, n in gpus.slices.items()}
        else:
            gpus.sharing = self._sharing_strategy(bool(product["shared"]) or gpus.replicas > 1)
            self._count_other_models(gpus)

    def _driver_version(self) -> str | None:
        parts = (self.labels.get(f"nvidia.com/cuda.driver.{part}") for part in ("major", "minor", "rev"))
        return self.labels.get("nvidia.com/cuda.driver-version.full") or ".".join(filter(None, parts)) or None

    def _sharing_strategy(self, replicated: bool) -> str:
        strategy = self.labels.get("nvidia.com/gpu.sharing-strategy", "none")
        if strategy in ("time-slicing", "mps"):
            return strategy
        if strategy != "none":
            self.warnings.append(f"the label nvidia.com/gpu.sharing-strategy has the unknown value {strategy!r}")
        if not replicated and "nvidia.com/gpu.shared" not in self.units:
            return "none"
        # Releases without the strategy label had only time-slicing.
        return "mps" if self.labels.get("nvidia.com/mps.capable") == "true" else "time-slicing"

    def _read_single_mig(self, gpus: GpuNode, profile: str, slices: int | None, card: Model | None) -> None:
        """Here the count and memory labels are those of slices."""
        gpus.sharing, gpus.memory_mib = "mig", card.memory_mib if card else None
        if profile == "INVALID":
            self.warnings.append("its MIG layout is uneven, which the strategy `single` cannot advertise")
        elif slices:
            gpus.slices = {profile: slices}
            per_card = mig_slices_per_card(profile, card)
            # Only a layout named all-<profile> is known to fill each card, and only once it has been applied.
            applied = self.labels.get("nvidia.com/mig.config.state", "success") == "success"
            filled = applied and self.labels.get("nvidia.com/mig.config") == f"all-{profile}"
            if slices == 1:
                gpus.physical_count = 1
            elif per_card and (filled or per_card == 1) and slices % per_card == 0:
                gpus.physical_count = slices // per_card

    def _count_other_models(self, gpus: GpuNode) -> None:
        """With several models in a node the labels describe one, and only the resources count them all."""
        units = sum(self.units.values())
        if not gpus.physical_count or units <= gpus.physical_count * gpus.replicas:
            return
        if gpus.sharing != "none" and gpus.replicas == 1:
            return  # the number of replicas is unknown
        self.warnings.append(
            f"it offers {units} GPUs to pods, more than the {gpus.physical_count} {gpus.model} in its labels give: "
            "it has cards of another model too, or its labels have not yet followed a change of sharing"
        )
        # Cluster-wide sharing sets no label on the node. It shows only as a multiple of the number of cards.
        may_be_sharing = units % gpus.physical_count == 0 or (
            gpus.sharing == "none" and "nvidia.com/device-plugin.config" in self.labels
        )
        gpus.physical_count = None if may_be_sharing or units % gpus.replicas else units // gpus.replicas
