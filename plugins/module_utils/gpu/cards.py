"""Finds the GPUs among PCI functions, the functions that pass through with each, and what prevents passthrough."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from . import pci_ids
from .catalogue import Catalogue, vendor_name
from .models import NVSWITCH_IDS, Model
from .pci import PciFunction, address_order

PCI_BRIDGE = "0604"
# A device with one of these drivers, or with none, does not stop VFIO from taking its IOMMU group.
HARMLESS_DRIVERS = (None, "pci-stub", "pcieport")
_HOST_DEVICES = {"01": "disk controller", "02": "NIC"}
BOOT_CONSOLE = (
    "it is the host's boot console (boot_vga), whose framebuffer keeps its memory: "
    "make the on-board video primary in the firmware"
)
NO_IOMMU = (
    "it is in no IOMMU group: turn on VT-d, AMD-Vi or the SMMU in the firmware and, on Intel, boot with intel_iommu=on"
)


@dataclass(frozen=True)
class Card:
    """`functions` holds the card's own functions and those of any GPU in the same IOMMU groups."""

    pci: PciFunction
    model: Model
    functions: tuple[PciFunction, ...]
    virtual_functions: tuple[str, ...]
    problems: tuple[str, ...]

    @property
    def address(self) -> str:
        return self.pci.address

    def __str__(self) -> str:
        return f"{self.model.name} at {self.address}"

    def as_facts(self) -> dict[str, Any]:
        return {
            "address": self.address,
            "vendor": self.model.vendor,
            "vendor_id": self.pci.vendor_id,
            "device_id": self.pci.device_id,
            "subsystem_id": self.pci.subsystem_id or None,
            "pci_class": self.pci.pci_class,
            "model": self.model.name,
            "system": self.model.system,
            "family": self.model.family,
            "driver": self.pci.driver,
            "numa_node": self.pci.numa_node,
            "bars": [{"index": index, "bytes": size} for index, size in self.pci.bars.items()],
            "iommu_group": self.pci.iommu_group,
            "functions": [function.address for function in self.functions],
            "virtual_functions": list(self.virtual_functions),
            "passthrough": {"ready": not self.problems, "problems": list(self.problems)},
        }


def is_vfio(driver: str | None) -> bool:
    """Also the variant drivers, such as Grace's nvgrace_gpu_vfio_pci."""
    return (driver or "").replace("_", "-").endswith("vfio-pci")


def nvswitches(bus: Sequence[PciFunction]) -> list[PciFunction]:
    """From the B200 on, NVSwitches are not on the PCI bus: they are managed through a ConnectX bridge's functions."""
    bridges = {function.slot for function in bus if function.manages_nvlink}
    return [
        f
        for f in bus
        if ((f.vendor_id, f.pci_class) == ("10de", "0680") and f.device_id in NVSWITCH_IDS)
        or (f.slot in bridges and not f.physical_function)
    ]


def group_problems(leaving: Sequence[PciFunction], bus: Iterable[PciFunction]) -> list[str]:
    """Why these functions cannot leave the host together. VFIO takes whole IOMMU groups."""
    groups = {function.iommu_group for function in leaving}
    if None in groups:
        return [NO_IOMMU]
    return [
        f"its IOMMU group {other.iommu_group} also holds the host's {_HOST_DEVICES.get(other.pci_class[:2], 'device')} "
        f"{other.address} (driver {other.driver}): move one of them to another slot, or turn on ACS in the firmware"
        for other in bus
        if other.iommu_group in groups
        and other not in leaving
        and other.pci_class != PCI_BRIDGE
        and other.driver not in HARMLESS_DRIVERS
        and not is_vfio(other.driver)
    ]


def _own_functions(gpu: PciFunction, bus: Iterable[PciFunction], gpus: Sequence[PciFunction]) -> list[PciFunction]:
    """The GPU with its audio, USB and the like. In an APU, the slot's other functions are the chipset's."""
    return [gpu] + [
        function
        for function in bus
        if (function.slot, function.vendor_id) == (gpu.slot, gpu.vendor_id)
        and not (function in gpus or function.physical_function or function.pci_class == PCI_BRIDGE)
        and function.pci_class[:2] not in _HOST_DEVICES
    ]


def _inseparable(own: list[PciFunction], cards: Iterable[list[PciFunction]]) -> list[PciFunction]:
    """A card's functions, and those of every card that IOMMU groups tie to it."""
    together, others = list(own), [card for card in cards if card is not own]
    while True:
        groups = {function.iommu_group for function in together} - {None}
        tied = next((card for card in others if any(function.iommu_group in groups for function in card)), None)
        if tied is None:
            by_address = {function.address: function for function in together}
            return [by_address[address] for address in sorted(by_address, key=address_order)]
        others.remove(tied)
        together += tied


def _model(gpu: PciFunction, catalogue: Catalogue, pci_ids_files: Sequence[str]) -> Model:
    if known := catalogue.by_pci_id(gpu.vendor_id, gpu.device_id, gpu.subsystem_id):
        return known
    name = pci_ids.device_name(gpu.vendor_id, gpu.device_id, pci_ids_files) or f"{gpu.vendor_id}:{gpu.device_id}"
    return Model(name, gpu.device_id, vendor=vendor_name(gpu.vendor_id) or gpu.vendor_id, vendor_id=gpu.vendor_id)


def _problems(gpu: PciFunction, functions: list[PciFunction], virtual: list[str], bus: list[PciFunction]) -> list[str]:
    problems = group_problems(functions, (other for other in bus if other.address not in virtual))
    if gpu.boot_vga:
        problems.append(BOOT_CONSOLE)
    problems += [
        f"{other.address} would go with it, and is the host's boot console or divided into mediated devices: "
        "see that card's problems, or move one of them to another slot"
        for other in functions
        if other is not gpu and (other.boot_vga or other.mediated_devices)
    ]
    if virtual:
        problems.append(
            f"it has {len(virtual)} SR-IOV virtual functions, so vfio-pci refuses it: set sriov_numvfs to 0"
        )
    if gpu.mediated_devices:
        problems.append("it is divided into mediated devices (vGPUs): see `mdevctl list`")
    return problems


def find_cards(
    bus: list[PciFunction], catalogue: Catalogue, pci_ids_files: Sequence[str] = pci_ids.USUAL_PLACES
) -> list[Card]:
    """The physical GPUs, by address. Inside a VM, a virtual function has no parent and counts as one."""
    gpus = [f for f in bus if not f.physical_function and catalogue.is_gpu(f.vendor_id, f.device_id, f.pci_class)]
    own = [_own_functions(gpu, bus, gpus) for gpu in gpus]
    cards = []
    for gpu, own_functions in zip(gpus, own):
        functions = _inseparable(own_functions, own)
        virtual = [function.address for function in bus if function.physical_function == gpu.address]
        problems = _problems(gpu, functions, virtual, bus)
        model = _model(gpu, catalogue, pci_ids_files)
        cards.append(Card(gpu, model, tuple(functions), tuple(virtual), tuple(problems)))
    return cards
