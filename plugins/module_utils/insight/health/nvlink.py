"""NVLinks that are down, from `nvidia-smi nvlink --status`.

An inactive link is often by design: a PCIe card has no bridge, an H100 NVL wires 12 of its 18 links, a VM has only some
of a board's GPUs, MIG turns them off. So a link counts as down only where the node shows that it should be up.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from ...gpu.catalogue import SHIPPED_MODELS
from .card import DEGRADED, LINKS, RESET, Finding
from .nvidia_card import NvidiaCard

# On a board with this many GPUs every link is wired.
FULL_BOARD = 8
_HEADING = re.compile(r"GPU \d+: .{0,200}\(UUID: ([\w-]+)\)")
_LINK = re.compile(r"Link (\d+): (?:([0-9.]+) GB/s|<inactive>)")


@dataclass
class Links:
    up: int = 0
    down: tuple[str, ...] = ()
    are_all_down: bool = False


def read_links(text: str) -> dict[str, Links]:
    """By UUID. A card without NVLink has only its heading, or nothing."""
    found: dict[str, Links] = {}
    links = Links()
    for line in map(str.strip, text.splitlines()):
        if heading := _HEADING.match(line):
            links = found[heading[1]] = Links()
        elif link := _LINK.match(line):
            links.up += bool(link[2])
            links.down += () if link[2] else (link[1],)
        elif "all links are inactive" in line.lower():
            links.are_all_down = True
    return found


def _is_on_board(card: NvidiaCard) -> bool:
    model = SHIPPED_MODELS.by_pci_id("10de", card.device_id or "")
    return "SXM" in (card.model or "") or bool(model and model.form == "sxm")


def check_links(cards: list[NvidiaCard], found: dict[str, Links]) -> None:
    linked = [(card, found[card.uuid]) for card in cards if card.uuid and card.uuid in found and not card.is_mig]
    for card, links in linked:
        if links.up or links.down or links.are_all_down:
            card.checked.add(LINKS)
        if not (links.down or links.are_all_down):
            continue
        peers = [other.up for peer, other in linked if peer.model == card.model]
        is_fully_wired = card.is_on_fabric or (_is_on_board(card) and len(peers) >= FULL_BOARD)
        if is_fully_wired or (links.up < max(peers) and (links.up or _is_on_board(card))):
            which = f"NVLinks that are inactive: {', '.join(links.down)}" if links.up else "all NVLinks are inactive"
            card.add(Finding("nvlink-down", DEGRADED, RESET, which))
