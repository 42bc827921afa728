"""Judges AMD's cards from the JSON of `amd-smi list`, `static`, `metric`, `bad-pages` and `xgmi`, in any order."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from .card import (
    DEGRADED,
    ECC,
    FAILED,
    LINKS,
    MEMORY_REPAIR,
    PCIE,
    REPLACE,
    RESET,
    SLOWDOWN,
    Card,
    Finding,
    address_in,
    available,
    narrow_link,
    too_hot,
    unreadable,
)

Entry = dict[str, Any]
# `ppt`, the power cap, is normal.
THERMAL_LIMITS = ("prochot", "socket_thermal", "vr_thermal", "hbm_thermal")
_DOCUMENT_START = re.compile(r'^[ \t]*(?=\[\s*\{|\{\s*")', re.MULTILINE)


def _entries_in(value: Any) -> Iterator[Entry]:
    """From ROCm 7 the lists are inside an object, under `gpu_data` and other keys."""
    if isinstance(value, dict) and isinstance(value.get("gpu"), int):
        yield value
    elif isinstance(value, (dict, list)):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _entries_in(part)


def read_entries(text: str) -> tuple[dict[int, Entry], str]:
    """What all documents say of each GPU, by its index, and what is wrong with the first one that is broken."""
    entries: dict[int, Entry] = {}
    position = 0
    while start := _DOCUMENT_START.search(text, position):
        try:
            document, position = json.JSONDecoder().raw_decode(text, start.end())
            for entry in _entries_in(document):
                entries.setdefault(entry["gpu"], {}).update(entry)
        except (ValueError, RecursionError) as error:
            return entries, f"the JSON is cut off or not valid: {error}"
    return entries, ""


class _Reader:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self.card = Card("amd", address_in(self.text("bdf") or self.text("bus", "bdf")), self.text("uuid"))
        self.card.serial = self.text("board", "product_serial") or self.text("asic", "asic_serial")
        self.card.model = self.text("asic", "market_name") or self.text("board", "product_name")

    def value(self, *path: str) -> Any:
        value: Any = self._entry
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value.get("value", value) if isinstance(value, dict) else value

    def text(self, *path: str) -> str | None:
        return available(self.value(*path))

    def matching(self, pattern: str, *path: str) -> re.Match[str] | None:
        value = self.text(*path)
        match = re.fullmatch(pattern, value or "", re.IGNORECASE)
        if value and not match:
            self.card.add(unreadable(f"{'.'.join(path)}: {value}"))
        return match

    def number(self, *path: str) -> int | None:
        match = self.matching(r"x?([0-9]{1,20})", *path)
        return int(match[1]) if match else None

    def flag(self, *path: str) -> bool | None:
        match = self.matching(r"(true|active|1)|false|not active|0", *path)
        return bool(match[1]) if match else None

    def pages(self, state: str) -> int | None:
        """One page comes without its list, and none as a sentence."""
        pages = self.value(state)
        if isinstance(pages, (list, dict)):
            return len(pages) if isinstance(pages, list) else 1
        return 0 if self.matching(r"no bad pages found\.?", state) else None

    def links(self) -> list[str]:
        """U, D or X for each XGMI port: up, down or disabled."""
        return re.findall(r"\b[UDX]\b", str(self.value("link_status") or self.value("link_metrics", "link_status")))

    def check_ecc(self) -> None:
        """ROCm 6.0 has other names for the totals."""
        names = ("total_uncorrectable_count", "total_uncorrectable", "uncorrectable")
        counts = [count for name in names if (count := self.number("ecc", name)) is not None]
        if counts:
            self.card.checked.add(ECC)
        if any(counts):
            evidence = f"uncorrectable ECC errors since the driver was loaded: {max(counts)}"
            self.card.add(Finding("ecc-uncorrectable", FAILED, RESET, evidence))
        if deferred := self.number("ecc", "total_deferred_count"):
            self.card.add(Finding("ecc-deferred", DEGRADED, RESET, f"deferred ECC errors: {deferred}"))

    def check_pages(self) -> None:
        retired, limit = self.pages("retired"), self.number("ras", "bad_page_threshold")
        if retired is not None:
            self.card.checked.add(MEMORY_REPAIR)
        if self.flag("ras", "bad_page_threshold_exceeded") or (limit and (retired or 0) >= limit):
            evidence = "the retired pages have reached the driver's threshold" + (f" of {limit}" if limit else "")
            self.card.add(Finding("retired-pages", FAILED, REPLACE, evidence))
        elif retired:
            self.card.notes.append(f"retired pages: {retired}")
        if waiting := (self.pages("pending") or 0) + (self.pages("un_res") or 0):
            self.card.add(Finding("page-retirement-pending", DEGRADED, RESET, f"bad pages not yet retired: {waiting}"))

    def check_pcie(self) -> None:
        width, full_width = self.number("pcie", "width"), self.number("bus", "max_pcie_width")
        # A virtual function has no link of its own, and reports a width of 0.
        if width and full_width:
            self.card.checked.add(PCIE)
            if width < full_width:
                self.card.add(narrow_link(width, full_width))

    def check_slowdown(self) -> None:
        for limit in THERMAL_LIMITS:
            is_active = self.flag("throttle", f"{limit}_violation_status")
            if is_active is not None:
                self.card.checked.add(SLOWDOWN)
            if is_active:
                self.card.add(too_hot(f"{limit}_violation_status is active"))

    def check_links(self, most_up: int) -> None:
        """A port that is down on every card is not wired, and a VM's cards report all as down."""
        errors = self.matching(r"(?:\w*STATUS_)?(?:NO_ERRORS|(ERROR|MULTIPLE_ERRORS))", "xgmi_err")
        links = self.links()
        if errors or links:
            self.card.checked.add(LINKS)
        if errors and errors[1]:
            self.card.add(Finding("xgmi-error", FAILED, RESET, f"xgmi_err: {errors[0]}"))
        if "D" in links and links.count("U") < most_up:
            evidence = f"{links.count('U')} XGMI links are up, and {most_up} on another card: {' '.join(links)}"
            self.card.add(Finding("xgmi-link-down", DEGRADED, RESET, evidence))

    def is_further_partition(self) -> bool:
        """A partitioned card is listed once for each partition, and only the first has its readings."""
        return bool(self.number("partition_id") or self.number("partition", "partition_id"))


def judge_cards(entries: dict[int, Entry]) -> list[Card]:
    readers: dict[str | int, _Reader] = {}
    for index, entry in sorted(entries.items()):
        if not (reader := _Reader(entry)).is_further_partition():
            readers.setdefault(reader.card.address or index, reader)
    for key, reader in readers.items():
        peers = (peer for peer in readers.values() if peer.card.model == reader.card.model)
        reader.check_ecc()
        reader.check_pages()
        reader.check_pcie()
        reader.check_slowdown()
        reader.check_links(max(peer.links().count("U") for peer in peers))
        remedy = "Use the output of `amd-smi metric --json` too. In a VM, check the card on its hypervisor."
        reader.card.require_readings("amd-smi gives no ECC counters, PCIe width or slowdown reasons for it", remedy)
        if isinstance(key, int):
            reader.card.notes.append(f"it is GPU {key}; `amd-smi list --json` has its address")
    return [reader.card for reader in readers.values()]
