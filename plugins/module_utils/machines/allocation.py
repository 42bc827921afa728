"""Picks cards. One that a domain holds, or that is reserved for another VM of this run, is never picked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol

from ..errors import GpuFleetError
from ..gpu.cards import BOOT_CONSOLE, Card, group_problems, is_vfio, nvswitches
from ..gpu.catalogue import answers_to, is_called
from ..gpu.gpu_request import GpuRequest
from ..gpu.pci import PciFunction

GPUS_OF_A_BOARD = 8
PART_OF_A_BOARD = (
    "it gets only part of an HGX board and so no NVSwitch. Its GPUs have no NVLink, and their driver may "
    "report `system not yet initialized`."
)
# The address space that OVMF gives a VM's cards unasked.
OVMF_WINDOW_MIB = 32 * 1024


class Holder(Protocol):
    """A libvirt domain or another provider's VM."""

    @property
    def name(self) -> str: ...

    @property
    def running(self) -> bool: ...

    @property
    def held(self) -> set[str]: ...


def satisfies(cards: Sequence[Card], request: GpuRequest) -> bool:
    if request.model is None:
        return {card.address for card in cards} == set(request.addresses)
    return len(cards) == request.count and all(answers_to(card.model, request.model) for card in cards)


def functions_of(cards: Iterable[Card]) -> list[PciFunction]:
    return list({function.address: function for card in cards for function in card.functions}.values())


def _adding_up_to(count: int, sets: Iterable[list[Card]]) -> list[Card] | None:
    """The earliest sets that hold exactly `count` cards together."""
    reachable: dict[int, list[Card]] = {0: []}
    for cards in sets:
        for size, chosen in list(reachable.items()):
            reachable.setdefault(size + len(cards), chosen + cards)
    return reachable.get(count)


class Pool:
    """A host's cards, and who holds which."""

    def __init__(
        self,
        bus: list[PciFunction],
        cards: list[Card],
        domains: Iterable[Holder],
        allow_boot_console: bool = False,
        noun: str = "domain",
    ) -> None:
        self.bus = bus
        self.cards = cards
        self._tolerated = {BOOT_CONSOLE} if allow_boot_console else set()
        # domain: how a message calls it, and the addresses that it holds
        self._holdings = {
            domain.name: (f"the {'running' if domain.running else 'stopped'} {noun} {domain.name}", domain.held)
            for domain in domains
        }

    def reserve(self, vm: str, devices: Iterable[PciFunction]) -> None:
        called, held = self._holdings.get(vm, (f"{vm}, of this run", set()))
        self._holdings[vm] = (called, held | {device.address for device in devices})

    def rule_out(self, address: str, problem: str) -> None:
        self.cards = [replace(c, problems=(problem, *c.problems)) if c.address == address else c for c in self.cards]

    def release(self, vm: str) -> None:
        self._holdings.pop(vm, None)

    def holders(self, functions: Sequence[PciFunction]) -> list[str]:
        """The domains that hold one of these functions, a part of one, or anything else in their IOMMU groups."""
        groups = {function.iommu_group for function in functions} - {None}
        addresses = {function.address for function in functions}
        tied = [f for f in self.bus if f.iommu_group in groups or addresses & {f.address, f.physical_function}]
        names = {name for function in tied for name in (function.address, *function.mediated_devices)}
        return [vm for vm, (_, held) in self._holdings.items() if held & names]

    def _held_by_others(self, functions: Sequence[PciFunction], vm: str) -> list[str]:
        return [f"it is held by {self._holdings[holder][0]}" for holder in self.holders(functions) if holder != vm]

    def cards_at(self, addresses: Iterable[str]) -> list[Card]:
        wanted = set(addresses)
        return [card for card in self.cards if card.address in wanted]

    def _together_with(self, card: Card) -> list[Card]:
        return self.cards_at(function.address for function in card.functions)

    def _obstacles(self, card: Card, vm: str) -> list[str]:
        problems = [problem for problem in card.problems if problem not in self._tolerated]
        problems += [
            f"it shares an IOMMU group with {other.address}, of which this is true: {problem}"
            for other in self._together_with(card)
            for problem in other.problems
            if problem not in (*card.problems, *self._tolerated)
        ]
        return self._held_by_others(card.functions, vm) + problems

    def require_free(self, cards: Iterable[Card], vm: str) -> None:
        """For the cards of a VM that is about to start."""
        for card in cards:
            if obstacles := self._obstacles(card, vm):
                raise GpuFleetError(f"Its {card} is not free: {'; '.join(obstacles)}.")

    def _available_cards(self) -> str:
        cards = ", ".join(map(str, self.cards))
        return f"This hypervisor has {cards}." if cards else "This hypervisor has no GPU; see `lspci -nn`."

    def _at_addresses(self, addresses: Sequence[str], vm: str) -> list[Card]:
        cards = self.cards_at(addresses)
        if unknown := sorted(set(addresses) - {card.address for card in cards}):
            raise GpuFleetError(f"There is no GPU at {', '.join(unknown)}. {self._available_cards()}")
        for card in cards:
            obstacles = self._obstacles(card, vm) + [
                f"it shares an IOMMU group with the GPU {other.address}, so a VM must take both"
                for other in self._together_with(card)
                if other not in cards
            ]
            if obstacles:
                raise GpuFleetError(f"The {card} is not free: {'; '.join(obstacles)}.")
        return cards

    def _of_model(self, model: str) -> list[Card]:
        cards = [card for card in self.cards if is_called(card.model, model)]
        cards = cards or [card for card in self.cards if answers_to(card.model, model)]
        if not cards:
            raise GpuFleetError(f"There is no free card: none is of the model {model!r}. {self._available_cards()}")
        if len(names := sorted({card.model.name for card in cards})) > 1:
            raise GpuFleetError(f"The model {model!r} fits {' and '.join(names)} on this hypervisor. Name one of them.")
        return cards

    def _by_model(self, model: str, count: int, vm: str) -> list[Card]:
        candidates = self._of_model(model)
        obstacles = {card.address: self._obstacles(card, vm) for card in candidates}
        free = [card for card in candidates if not obstacles[card.address]]
        # First the VM's own, then those that the host has set aside, last those that a host driver is using.
        free.sort(key=lambda c: (vm not in self.holders(c.functions), not is_vfio(c.pci.driver), bool(c.pci.driver)))
        sets: list[list[Card]] = []
        for together in map(self._together_with, free):
            if together not in sets and all(card in free for card in together):
                sets.append(together)
        anywhere = _adding_up_to(count, sets)
        if anywhere is None:
            for card in free:
                if others := [other.address for other in self._together_with(card) if other is not card]:
                    obstacles[card.address].append(f"it shares an IOMMU group with {', '.join(others)}: all or none")
            details = "".join(f" {address}: {'; '.join(found)}." for address, found in obstacles.items() if found)
            raise GpuFleetError(
                f"There is no free card for it: it needs {count} {candidates[0].model.name}, and {len(free)} of "
                f"this hypervisor's {len(candidates)} are free.{details}"
            )
        return self._on_one_numa_node(anywhere, sets, vm) or anywhere

    def _on_one_numa_node(self, picked: list[Card], sets: list[list[Card]], vm: str) -> list[Card] | None:
        """An equally good pick within one NUMA node, unless the VM would lose a card that it has."""
        if any(vm in self.holders(card.functions) for card in picked):
            return None
        drivers = {card.pci.driver for card in picked}
        for node in dict.fromkeys(cards[0].pci.numa_node for cards in sets):
            near = [cards for cards in sets if cards[0].pci.numa_node == node and cards[0].pci.driver in drivers]
            if found := _adding_up_to(len(picked), near):
                return found
        return None

    def pick(self, request: GpuRequest, vm: str) -> list[Card]:
        if request.model is None:
            return self._at_addresses(request.addresses, vm)
        return self.cards_at(card.address for card in self._by_model(request.model, request.count, vm))

    def board(self) -> list[Card]:
        """The cards that NVSwitches connect."""
        cards = [card for card in self.cards if card.model.form == "sxm"]
        is_blackwell_board = len(cards) >= GPUS_OF_A_BOARD and all(card.model.family == "blackwell" for card in cards)
        return cards if is_blackwell_board or nvswitches(self.bus) else []

    def is_whole_board(self, cards: Sequence[Card]) -> bool:
        return bool(self.board()) and all(card in cards for card in self.board())

    def require_fabric(self, cards: Sequence[Card]) -> None:
        if self.is_whole_board(cards) and not nvswitches(self.bus):
            raise GpuFleetError(
                "A whole HGX B200 or B300 board needs its NVLink bridge, a ConnectX with SW_MNG in its product data, "
                "or Fabric Manager never starts. None is to be seen: oVirt and vSphere do not show it, and on "
                "libvirt it takes root (`lspci -vv -d 15b3:`). Use libvirt, or run the node on bare metal."
            )

    def switches_for(self, cards: Sequence[Card], vm: str) -> list[PciFunction]:
        """The NVSwitches go with the whole board, whose driver does not start without them."""
        if not self.is_whole_board(cards):
            return []
        switches = nvswitches(self.bus)
        obstacles = self._held_by_others(switches, vm) + group_problems([*switches, *functions_of(cards)], self.bus)
        if obstacles:
            raise GpuFleetError(f"A whole HGX board needs its NVSwitches, and one is not free: {'; '.join(obstacles)}.")
        return switches
