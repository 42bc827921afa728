"""What a node's labels and allocatable resources say about its GPUs.

Cards are physical, slices are MIG parts of cards, and resources are what a pod can ask for. Each label that counts
something counts a different one of these, depending on how the cards are shared.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from .catalogue import Catalogue
from .models import GPU_CLASSES, NVSWITCH_IDS, VENDOR_IDS, Model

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
_PRODUCT = re.compile(r"(?P<card>.*?)(?:-MIG-(?P<profile>.+?))?(?P<shared>-SHARED)?")
_MIG_COUNT = re.compile(r"nvidia\.com/mig-(.+)\.count")
# Older labellers, and any on a node with several sizes, put the size in the key and a count in the value.
_AMD_SIZE = re.compile(r"(?:beta\.)?amd\.com/gpu\.vram\.([0-9]+[GM])")
_AMD_COUNT = re.compile(r"(?:beta\.)?amd\.com/gpu\.device-id\.([0-9a-f]{4})")


@dataclass
class NodeGpus:
    """None is unknown. `slices` counts MIG instances by profile; `memory_mib` is that of one whole card."""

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
    warnings: list[str] = field(default_factory=list)

    def name_after(self, model: Model | None) -> None:
        if model:
            self.model, self.system, self.family = model.name, model.system, model.family or self.family


def is_gpu_resource(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in _RESOURCES.values())


def presence_labels(vendor: str) -> list[str]:
    """The labels that are "true" on a node with this vendor's GPU, as NFD spells them with and without the class."""
    fields = [VENDOR_IDS[vendor], *(f"{pci_class}_{VENDOR_IDS[vendor]}" for pci_class in GPU_CLASSES)]
    derived = [NVIDIA_PRESENT] if vendor == "nvidia" else AMD_RULE_LABELS
    return [*(f"{NFD}pci-{spelling}.present" for spelling in fields), *derived]


def mig_slices_per_card(profile: str, card: Model | None) -> int | None:
    """How many fit: a card has at most seven compute units, and its memory is divided evenly."""
    match = re.fullmatch(r"([1-7])g\.([1-9][0-9]*)gb(\.me)?", profile)
    if match and (int(match[1]) > 3 or match[3]):
        return 1
    if not (match and card and card.memory_mib):
        return None
    return min(7 // int(match[1]), round(card.memory_mib / 1024 / int(match[2]))) or None


class _Reader:
    def __init__(self, labels: Mapping[str, str], allocatable: Mapping[str, int], catalogue: Catalogue) -> None:
        self.labels = labels
        self.allocatable = allocatable
        self.catalogue = catalogue
        self.warnings: list[str] = []

    def number(self, label: str) -> int | None:
        value = self.labels.get(label)
        if value is not None and not re.fullmatch(r"[0-9]{1,9}", value):
            self.warnings.append(f"the label {label} is {value!r}, not a whole number")
            return None
        return None if value is None else int(value)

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

    def nvidia(self) -> NodeGpus:
        gpus = NodeGpus("nvidia", product=self.labels.get("nvidia.com/gpu.product") or None)
        product = _PRODUCT.fullmatch(gpus.product or "")
        assert product
        card = self.catalogue.by_name(product["card"]) if product["card"] else self.model_by_pci_label("nvidia")
        gpus.model = re.sub(r"^(NVIDIA|Tesla)-", "", product["card"]) or None
        family = self.labels.get("nvidia.com/gpu.family")
        gpus.family = None if family in ("", "undefined") else family
        gpus.name_after(card)
        gpus.driver_version = (
            self.labels.get("nvidia.com/cuda.driver-version.full")
            or ".".join(
                filter(None, (self.labels.get(f"nvidia.com/cuda.driver.{part}") for part in ("major", "minor", "rev")))
            )
            or None
        )
        count, memory, replicas = (self.number(f"nvidia.com/gpu.{name}") for name in ("count", "memory", "replicas"))
        gpus.replicas = replicas or 1
        gpus.slices = {m[1]: n for m in map(_MIG_COUNT.fullmatch, self.labels) if m and (n := self.number(m[0]))}
        if product["profile"]:
            self._read_single_mig(gpus, product["profile"], count, card)
            return gpus
        gpus.physical_count, gpus.memory_mib = count or None, memory or None
        all_in_mig_mode = replicas == 0 and self.labels.get("nvidia.com/mig.strategy") == "mixed"
        if gpus.slices or all_in_mig_mode or any("/mig-" in name for name in self.units("nvidia")):
            gpus.sharing = "mig"
            of_slices = (self.number(f"nvidia.com/mig-{profile}.replicas") or 1 for profile in gpus.slices)
            gpus.replicas = max([gpus.replicas, *of_slices])
        else:
            gpus.sharing = self._sharing_strategy(bool(product["shared"]) or gpus.replicas > 1)
            self._count_other_models(gpus)
        return gpus

    def _sharing_strategy(self, replicated: bool) -> str:
        strategy = self.labels.get("nvidia.com/gpu.sharing-strategy", "none")
        if strategy in ("time-slicing", "mps"):
            return strategy
        if strategy != "none":
            self.warnings.append(f"the label nvidia.com/gpu.sharing-strategy has the unknown value {strategy!r}")
        if not replicated and "nvidia.com/gpu.shared" not in self.units("nvidia"):
            return "none"
        # Releases without the strategy label had only time-slicing.
        return "mps" if self.labels.get("nvidia.com/mps.capable") == "true" else "time-slicing"

    def _read_single_mig(self, gpus: NodeGpus, profile: str, slices: int | None, card: Model | None) -> None:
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

    def _count_other_models(self, gpus: NodeGpus) -> None:
        """With several models in a node the labels describe one, and only the resources count them all."""
        units = sum(self.units("nvidia").values())
        if not gpus.physical_count or units <= gpus.physical_count * gpus.replicas:
            return
        if gpus.sharing != "none" and gpus.replicas == 1:
            return  # the number of replicas is unknown
        self.warnings.append(
            f"it offers {units} GPUs to pods, more than the {gpus.physical_count} {gpus.model} in its labels give: "
            "it has cards of another model too, or its labels have not yet followed a change of sharing"
        )
        # Sharing that is configured for the whole cluster leaves no label on the node, only a multiple of its cards.
        may_be_sharing = units % gpus.physical_count == 0 or (
            gpus.sharing == "none" and "nvidia.com/device-plugin.config" in self.labels
        )
        gpus.physical_count = None if may_be_sharing or units % gpus.replicas else units // gpus.replicas

    def amd(self) -> NodeGpus:
        gpus = NodeGpus("amd", product=self.labels.get("amd.com/gpu.product-name") or None)
        counts = {match[1]: self.number(match[0]) for match in map(_AMD_COUNT.fullmatch, self.labels) if match}
        device_id = self.labels.get("amd.com/gpu.device-id", min(counts, default="")).lower().removeprefix("0x")
        card = (
            self.catalogue.by_pci_id(VENDOR_IDS["amd"], device_id)
            or self.catalogue.by_name(gpus.product or "")
            or self.model_by_pci_label("amd")
        )
        gpus.model = re.sub(r"^AMD_(Instinct_)?", "", gpus.product or "") or None
        gpus.name_after(card)
        gpus.driver_version = self.labels.get("amd.com/gpu.driver-version") or None
        gpus.memory_mib = self._amd_memory()
        units = self.units("amd")
        whole = card and card.memory_mib and gpus.memory_mib and gpus.memory_mib > 0.9 * card.memory_mib
        partitioned = not self.labels.get("amd.com/compute-memory-partition", "spx").startswith("spx") or any(
            not name.startswith(("amd.com/gpu", "amd.com/spx")) for name in units
        )
        if counts and None not in counts.values():
            gpus.physical_count = sum(filter(None, counts.values())) or None
        elif not counts and whole and not partitioned:
            gpus.physical_count = sum(units.values()) or None
        if partitioned and not whole:
            gpus.memory_mib = card.memory_mib if card else None
        if len(counts) > 1:
            self.warnings.append(f"it has cards of several models ({', '.join(sorted(counts))}), and one is shown")
        return gpus

    def _amd_memory(self) -> int | None:
        sizes = {match[1] for match in map(_AMD_SIZE.fullmatch, self.labels) if match}
        value = self.labels.get("amd.com/gpu.vram", sizes.pop() if len(sizes) == 1 else None)
        match = re.fullmatch(r"([0-9]{1,9})([GM])", value or "")
        if value is not None and not match:
            self.warnings.append(f"the label amd.com/gpu.vram is {value!r}, not a size such as 192G")
        return (int(match[1]) * (1024 if match[2] == "G" else 1) or None) if match else None


def read_node_gpus(labels: Mapping[str, str], allocatable: Mapping[str, int], catalogue: Catalogue) -> NodeGpus | None:
    """None for a node without a GPU."""
    reader = _Reader(labels, allocatable, catalogue)
    vendors = [vendor for vendor in VENDORS if reader.has(vendor)]
    if not vendors:
        return None
    # Of two vendors, the one whose cards pods can use: the other may be an integrated GPU.
    vendor = max(vendors, key=lambda name: bool(reader.units(name)))
    gpus = reader.nvidia() if vendor == "nvidia" else reader.amd()
    if len(vendors) > 1:
        reader.warnings.append(f"it has GPUs of both vendors, and only its {vendor} ones are described")
    gpus.warnings = reader.warnings
    return gpus
