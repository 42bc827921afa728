"""An ESXi host's cards: their passthrough state, which VM holds which, and the marks of bad ones."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ...errors import GpuFleetError
from ...gpu.cards import Card, find_cards
from ...gpu.catalogue import Catalogue, is_gpu_class
from ...gpu.pci import PciFunction, address_order
from ..allocation import Pool
from ..swapping import BadCard
from .inventory import DEVICES, Inventory
from .model import Listed, Offer, Passthrough, hex_id, passthroughs_among

# With a card's address, the name of the host's custom attribute that marks it. Stored in users' vCenters.
BAD_CARD_ATTRIBUTE = "gpufleet.bad-gpu."
_HOST = (
    *("runtime.connectionState", "runtime.inMaintenanceMode", "hardware.pciDevice", "hardware.memorySize"),
    *("hardware.cpuInfo", "config.pciPassthruInfo", "customValue", "availableField"),
)
_MEMORY = ("config.hardware.memoryMB", "config.memoryReservationLockedToMax", "config.memoryAllocation")


@dataclass
class Holding:
    name: str
    running: bool = False
    held: set[str] = field(default_factory=set)


def _bus(devices: list[Any]) -> list[PciFunction]:
    """ESXi tells neither IOMMU groups nor parents. A slot stands for the group, and a GPU's bus for the card."""
    by_address = {device.id.lower(): device for device in devices}
    slots = list(dict.fromkeys(address[:-2] for address in by_address))
    gpus = {a for a, device in by_address.items() if is_gpu_class(hex_id(device.vendorId), hex_id(device.classId))}
    bus = []
    for address in sorted(by_address, key=address_order):
        device, first = by_address[address], f"{address[:-4]}00.0"
        bus.append(
            PciFunction(
                address=address,
                vendor_id=hex_id(device.vendorId),
                device_id=hex_id(device.deviceId),
                pci_class=hex_id(device.classId),
                subsystem_id=hex_id(device.subDeviceId),
                driver=None,
                iommu_group=slots.index(address[:-2]),
                numa_node=None,
                bars={},
                boot_vga=False,
                physical_function=first if address != first and {address, first} <= gpus else None,
                mediated_devices=(),
            )
        )
    return bus


def _passthrough_problems(state: Any) -> tuple[str, ...]:
    if state is None or not state.passthruCapable:
        return ("ESXi cannot pass it through: turn on VT-d or AMD-Vi, and ACS, in the host's firmware",)
    if state.passthruEnabled and not state.passthruActive:
        return ("its passthrough is enabled, but awaits a reboot of the host",)
    if state.passthruActive and not state.passthruEnabled:
        return ("its passthrough has been turned off, and ends with the host's next reboot",)
    advice = "its passthrough is not enabled: toggle it under the host's Configure, Hardware, PCI Devices"
    return () if state.passthruEnabled else (advice,)


def _marks(read: dict[str, Any]) -> dict[str, BadCard]:
    names = {each.key: each.name for each in read["availableField"] or ()}
    values = {names.get(each.key, ""): each.value or "" for each in read["customValue"] or ()}
    marks = (
        BadCard.stored_as(name.removeprefix(BAD_CARD_ATTRIBUTE), value)
        for name, value in values.items()
        if name.startswith(BAD_CARD_ATTRIBUTE) and value.strip()
    )
    return {mark.address: mark for mark in marks}


def stored_form(mark: BadCard) -> str:
    return json.dumps(asdict(replace(mark, evidence=mark.evidence[:300])))


class Host:
    """`pool`, `marks` and `reserved_mib` also count what this call has planned."""

    def __init__(self, inventory: Inventory, ref: Any, catalogue: Catalogue) -> None:
        self._inventory, self.ref, self.name = inventory, ref, inventory.name(ref)
        read = inventory.session.read([ref], *_HOST)[ref]
        self.state, self.in_maintenance = str(read["runtime.connectionState"]), bool(read["runtime.inMaintenanceMode"])
        self.memory_mib = (read["hardware.memorySize"] or 0) // 2**20
        self.threads = read["hardware.cpuInfo"].numCpuThreads if read["hardware.cpuInfo"] else 0
        self.marks = _marks(read)
        self.bus = _bus(list(read["hardware.pciDevice"] or ()))
        self._states = {state.id.lower(): state for state in read["config.pciPassthruInfo"] or ()}
        self.cards = [replace(card, problems=self._problems(card)) for card in find_cards(self.bus, catalogue)]
        self.vms = [vm for vm in inventory.vms if vm.host == ref]
        self.reserved_mib: dict[Any, int] = {}
        self.passthroughs: dict[Any, list[Passthrough]] = {}
        self._read_vms()
        self.pool = Pool(self.bus, self.cards, self._holders(), noun="VM")

    def _problems(self, card: Card) -> tuple[str, ...]:
        if self.state != "connected":
            return (f"its host is {self.state}",)
        marked = (
            f"it is {mark}: give the VM another card or, once this one is replaced, empty the host's custom "
            f"attribute {BAD_CARD_ATTRIBUTE}{mark.address}"
            for mark in filter(None, [self.marks.get(card.address)])
        )
        return (*marked, *self.problems_at(card.address))

    def problems_at(self, address: str) -> tuple[str, ...]:
        return _passthrough_problems(self._states.get(address))

    def is_active(self, address: str) -> bool:
        return address in self._states and bool(self._states[address].passthruActive)

    def _read_vms(self) -> None:
        by_ref = self._inventory.session.read([vm.ref for vm in self.vms], DEVICES, *_MEMORY) if self.cards else {}
        for vm in (vm for vm in self.vms if vm.ref in by_ref):
            self.passthroughs[vm.ref] = [
                replace(each, address="") if each.is_dynamic and not vm.running else each
                for each in passthroughs_among(by_ref[vm.ref][DEVICES] or [])
            ]
            size, is_locked, allocation = (by_ref[vm.ref][path] for path in _MEMORY)
            if vm.running:
                self.reserved_mib[vm.ref] = (size if is_locked else allocation and allocation.reservation) or 0

    def _holders(self) -> list[Holding]:
        """A stopped VM's dynamic device has no card yet, so one is set aside for it."""
        taken = {each.address for own in self.passthroughs.values() for each in own}
        holders: dict[str, Holding] = {}
        for vm in sorted(self.vms, key=lambda vm: not vm.running):
            own = self.passthroughs.get(vm.ref, [])
            for index, each in enumerate(own):
                left = [] if each.address else [f.address for f in self.fitting(each.ids) if f.address not in taken]
                if sound := [address for address in left if address not in self.marks] or left:
                    own[index] = replace(each, address=sound[-1])
                    taken.add(sound[-1])
            holder = holders.setdefault(vm.name, Holding(vm.name, vm.running))
            holder.held |= {each.address for each in own}
        return list(holders.values())

    def fitting(self, ids: list[tuple[str, str]]) -> Iterator[PciFunction]:
        """Those among which ESXi chooses for a dynamic device."""
        return (f for f in self.bus if (f.vendor_id, f.device_id) in ids and self.is_active(f.address))

    def stopped_holder_of(self, address: str) -> Listed | None:
        """The VM that names this very card, and cannot defend it while it is off."""
        for vm in (vm for vm in self.vms if not vm.running):
            if any(each.address == address and not each.is_dynamic for each in self.passthroughs.get(vm.ref, ())):
                return vm
        return None

    @functools.cached_property
    def offer(self) -> Offer:
        self.require_connected()
        return self._inventory.offer(self.ref)

    def require_connected(self) -> None:
        if self.state != "connected":
            raise GpuFleetError(f"vCenter has lost touch with its host {self.name}, which is {self.state}.")
