"""Finds the cards in what `nvidia-smi -q -x` printed, among its error lines and whatever else was saved with it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from .card import ADDRESS, DEGRADED, NO_ACTION, Finding, address_in, off_the_bus, unreadable
from .nvidia_card import IN_USE, NvidiaCard, judge_card

START, END = "<nvidia_smi_log>", "</nvidia_smi_log>"
# Process names are the users' own text, and need not be valid XML. The clocks are two thirds of the output.
_IGNORED = ("processes", "accounted_processes", "supported_clocks")
_NO_HANDLE = re.compile(rf"Unable to determine the device handle for GPU ?(?:\d+: )?({ADDRESS}\.\d)?:? ?(.*)")
_BAD_INFOROM = re.compile(rf"infoROM is corrupted at gpu ({ADDRESS}\.\d)")


def without_processes(text: str) -> str:
    for tag in _IGNORED:
        first, *others = text.split(f"<{tag}>")
        kept = [first]
        for listed, _, rest in (part.rpartition(f"</{tag}>") for part in others if f"</{tag}>" in part):
            kept += [f"<{IN_USE}/>" if tag == "processes" and "<process_info>" in listed else "", rest]
        text = "".join(kept)
    return text


def _listed_cards(text: str) -> Iterator[NvidiaCard]:
    """Each element is parsed alone. So a broken one spoils no other, and no DTD or entity of the input is read."""
    for part in re.split(r"<gpu\s+(?=id=)", text)[1:]:
        body, end, _ = part.partition("</gpu>")
        try:
            yield judge_card(ElementTree.fromstring(f"<gpu {body}{end}"))
        except (ElementTree.ParseError, ValueError) as error:
            card = NvidiaCard(address=address_in(part[4:30].partition('"')[0]))
            card.add(unreadable(f"its XML is not valid: {error}" if end else "its XML is cut off"))
            yield card


def card_at(cards: list[NvidiaCard], address: str | None) -> NvidiaCard:
    """Added to the list if it is not there."""
    card = next((card for card in cards if card.address == address), None)
    if card is None:
        cards.append(card := NvidiaCard(address=address))
    return card


def is_whole_listing(text: str) -> bool:
    """Whether a card that this output leaves out is one that the driver does not have."""
    return END in text or "No devices were found" in text


def attached_count(text: str) -> int:
    """It counts all of the driver's cards, also where `-i` lists only one."""
    count = re.search(r"<attached_gpus>\s*([0-9]{1,4})\s*<", text)
    return int(count[1]) if count else 0


def read_cards(text: str) -> list[NvidiaCard]:
    """`text` has been through `without_processes`."""
    cards = list(_listed_cards(text))
    if cards and text.count(START) > text.count(END) and text.rfind("</gpu>") > text.rfind("<gpu "):
        card_at(cards, None).add(unreadable("the output is cut off, so there may be more cards"))
    for line in _NO_HANDLE.finditer(text):
        is_lost = line[2].startswith(("Unknown Error", "GPU is lost"))
        card_at(cards, address_in(line[1])).add(off_the_bus(line[0]) if is_lost else unreadable(line[0]))
    for line in _BAD_INFOROM.finditer(text):
        remedy = "The card cannot record its memory errors. Open a case with the vendor."
        card_at(cards, address_in(line[1])).add(Finding("inforom-corrupted", DEGRADED, NO_ACTION, line[0], remedy))
    return cards
