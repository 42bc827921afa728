"""The mark of a bad card, and what takes that card's place in a VM. The same for libvirt and vSphere."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace

from ..gpu.cards import Card
from ..gpu.gpu_request import GpuRequest
from .allocation import Pool


@dataclass(frozen=True)
class BadCard:
    """`vm` is the VM in which it failed."""

    address: str
    model: str = ""
    serial: str = ""
    uuid: str = ""
    evidence: str = ""
    vm: str = ""
    time: str = ""

    @classmethod
    def stored_as(cls, address: str, text: str) -> BadCard:
        """A text that says nothing readable still marks its card."""
        try:
            stored = json.loads(text)
            known = {field.name: str(stored.get(field.name) or "") for field in fields(cls)}
        except (ValueError, AttributeError):
            known = {}
        return cls(**{**known, "address": address.lower()})

    def __str__(self) -> str:
        serial = f"serial number {self.serial or 'unknown'}"
        return f"marked bad ({serial}{f', since {self.time[:10]}' if self.time else ''})"


def accept_replacements(
    request: GpuRequest, vm: str, cards: Sequence[Card], marks: Mapping[str, BadCard]
) -> tuple[GpuRequest, list[str]]:
    """A request that names a card which was swapped out of this VM is met by the one that took its place."""
    unnamed = [card for card in cards if card.address not in request.addresses]
    addresses, warnings = [], []
    for address in request.addresses:
        mark = marks.get(address)
        was_swapped = mark and mark.vm == vm and address not in (card.address for card in cards)
        if card := next((card for card in unnamed if mark and was_swapped and card.model.name == mark.model), None):
            unnamed.remove(card)
            warnings.append(
                f"its card {address} is {mark}, and it has {card.address} instead. "
                "Put that address in its gpu_node_gpus (the module's gpus)."
            )
        addresses.append(card.address if card else address)
    return replace(request, addresses=tuple(addresses)), warnings


def like_for_like(pool: Pool, own: Sequence[Card], marked: Collection[str], vm: str) -> GpuRequest:
    """The VM's sound cards, and for each bad one a free card of its model."""
    cards = [card for card in own if card.address not in marked]
    counts = Counter(card.model.name for card in own)
    for model in dict.fromkeys(card.model.name for card in own if card not in cards):
        cards += pool.pick(GpuRequest(counts[model], model), vm)
    addresses = tuple(dict.fromkeys(card.address for card in cards))
    return GpuRequest(len(addresses), addresses=addresses)
