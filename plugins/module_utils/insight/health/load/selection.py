"""Which of a node's cards can be tested, and what a pod must request to have them to itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ....gpu.dra import DraGpus
from ....gpu.node import GpuNode
from ....gpu.pods import gpu_requests
from ....kube.kinds import Object
from ....kube.objects import full_name
from ....stack.dra import unheld
from ....wording import listing
from ..card import FAILED, Card

BUSY, SKIPPED, NOT_RUN, PLANNED = "busy", "skipped", "not-run", "planned"
UNTESTABLE = {
    "mps": "it is shared with MPS, which gives no process the whole card",
    "partition": "it is partitioned, and the recipes need the whole card",
    "vgpu": "it is a vGPU; test the card on its hypervisor",
}
# For a card that was not tested: the result, and why.
Omission = tuple[str, str]


@dataclass
class Selection:
    cards: list[Card] = field(default_factory=list)
    # By address.
    omitted: dict[str | None, Omission] = field(default_factory=dict)
    # By resource, or under DRA by device class.
    limits: dict[str, int] = field(default_factory=dict)
    # The pods that hold the node's other whole cards. The API does not say which cards those are.
    users: str = ""

    def omit(self, cards: Sequence[Card], result: str, reason: str) -> Selection:
        self.omitted |= {card.address: (result, reason) for card in cards}
        self.cards = [card for card in self.cards if card.address not in self.omitted]
        return self


def users_in(pods: Sequence[Object]) -> str:
    return listing(sorted(map(full_name, pods)))


def _omission(card: Card, gpus: GpuNode) -> Omission | None:
    if card.verdict == FAILED:
        return SKIPPED, "it has failed without load"
    if card.is_in_use:
        return BUSY, "a process is using it"
    if not card.address or not (card.serial or card.uuid):
        return NOT_RUN, "its serial number and UUID cannot be read"
    if card.is_mig:
        return SKIPPED, "MIG is on, and DCGM needs the whole card"
    return None if card.vendor == gpus.vendor else (SKIPPED, f"only the node's {gpus.vendor} cards are tested")


def assumed_cards(gpus: GpuNode) -> list[Card]:
    """As the Node's labels show them, for a plan that may not ask the tools."""
    has_whole_cards = gpus.sharing != "mig" or (gpus.whole_resource in gpus.allocatable and len(gpus.allocatable) > 1)
    names = map(str, range(gpus.physical_count or sum(gpus.allocatable.values())))
    return [Card(gpus.vendor, name, name, is_mig=not has_whole_cards) for name in names]


def _select_by_claim(selection: Selection, gpus: GpuNode, pods: Sequence[Object], dra: DraGpus) -> Selection:
    whole, selection.users = gpus.whole_resource, users_in(pods)
    if gpus.sharing is None:
        return selection.omit(selection.cards, SKIPPED, "its DRA driver lets claims share a card")
    if gpus.sharing in UNTESTABLE:
        return selection.omit(selection.cards, SKIPPED, UNTESTABLE[gpus.sharing])
    if whole not in gpus.allocatable:
        return selection.omit(selection.cards, NOT_RUN, f"the node offers no {whole}")
    free = unheld(gpus.name, pods, dra).get(whole)
    selection.limits = {whole: free} if free else {}
    return selection if free else selection.omit(selection.cards, BUSY, f"in use by {selection.users}")


def select(
    due: Sequence[Card], all_cards: Sequence[Card], gpus: GpuNode, pods: Sequence[Object], dra: DraGpus
) -> Selection:
    """`pods` are the others' unfinished pods on the node."""
    selection = Selection(list(due))
    for card in due:
        if omission := _omission(card, gpus):
            selection.omit([card], *omission)
    if gpus.allocation == "dra":
        return _select_by_claim(selection, gpus, pods, dra)
    whole = f"{gpus.vendor}.com/gpu"
    offered = {name: count for name, count in gpus.allocatable.items() if name in (whole, f"{whole}.shared")}
    holders = [pod for pod in pods if gpus.sharing in UNTESTABLE or gpu_requests(pod).keys() & offered.keys()]
    selection.users = users_in(holders)
    is_shared = gpus.sharing not in ("none", "mig") or sum(offered.values()) > sum(not c.is_mig for c in all_cards)
    # A free share may be of a card that is in use, so shared cards are held only by taking every share.
    if holders and is_shared:
        return selection.omit(selection.cards, BUSY, f"the node's cards are shared, and in use by {selection.users}")
    if gpus.sharing in UNTESTABLE:
        return selection.omit(selection.cards, SKIPPED, UNTESTABLE[gpus.sharing])
    if not offered:
        return selection.omit(selection.cards, NOT_RUN, f"the node offers no {whole}")
    free = {name: count - sum(gpu_requests(pod).get(name, 0) for pod in holders) for name, count in offered.items()}
    selection.limits = {name: count for name, count in free.items() if count > 0}
    return selection if selection.limits else selection.omit(selection.cards, BUSY, f"in use by {selection.users}")
