"""Which PCI functions a hypervisor sets aside for VMs. The rules are those by which a VM gets its cards."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from ...errors import GpuFleetError
from ...gpu.cards import Card, find_cards
from ...gpu.catalogue import Catalogue
from ...gpu.gpu_request import GpuRequest, parse_gpu_request
from ...gpu.pci import PciFunction
from ..allocation import Pool, functions_of


@dataclass(frozen=True)
class Selection:
    cards: list[Card]
    functions: list[PciFunction]
    warnings: list[str]


def has_iommu(bus: list[PciFunction]) -> bool:
    return any(function.iommu_group is not None for function in bus)


def _request(typed: Any) -> GpuRequest | None:
    if typed in (None, [], {}) or not str(typed).strip():
        return None
    try:
        return parse_gpu_request(typed)
    except GpuFleetError as error:
        raise GpuFleetError(f"gpus: {error}.") from None


def select(bus: list[PciFunction], catalogue: Catalogue, gpus: Any, allow_boot_console: bool) -> Selection:
    """With no `gpus`, every card but the host's console."""
    if not has_iommu(bus):
        # The groups show only after the reboot, and are judged then. Until then each device counts as alone.
        bus = [dataclasses.replace(function, iommu_group=number) for number, function in enumerate(bus)]
    cards = find_cards(bus, catalogue)
    pool = Pool(bus, cards, [], allow_boot_console)
    request, warnings = _request(gpus), []
    if request is None:
        consoles = [card.address for card in cards if card.pci.boot_vga and not allow_boot_console]
        warnings = [f"The GPU at {address} stays with the host, since it is the boot console." for address in consoles]
        addresses = tuple(card.address for card in cards if card.address not in consoles)
        if not addresses:
            but = f" but its boot console, {consoles[0]}" if consoles else "; see `lspci -nn`"
            raise GpuFleetError(f"This hypervisor has no GPU{but}.")
        request = GpuRequest(len(addresses), addresses=addresses)
    picked = pool.pick(request, "")
    return Selection(picked, functions_of(picked) + pool.switches_for(picked, ""), warnings)
