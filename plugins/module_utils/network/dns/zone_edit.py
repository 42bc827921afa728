"""Writes records into a zone where their peers are, and proves that nothing else changed."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from ...errors import GpuFleetError
from ..source import Edit
from ..workspace import Workspace
from .names import is_within, parent, relative
from .plan import RecordSpec
from .zone import Record, Zone


def _rank(record: Record | RecordSpec) -> tuple[tuple[int, str], ...]:
    """Orders records by address."""
    if record.type == "PTR":
        return tuple((len(label), label) for label in reversed(record.name.split(".")))
    return ((int(ipaddress.ip_address(record.value)), ""),)


def _stem(name: str) -> str:
    return name.partition(".")[0].rstrip("0123456789")


def _padded(line: str, gap: str, column: int) -> str:
    """Pads to the peer's next column, with tabs or spaces as the peer does."""
    if gap == " ":
        return line + gap
    missing = column - len(line.expandtabs())
    if "\t" not in gap:
        return line + " " * max(missing, 1)
    line += "\t" * max(column // 8 - len(line.expandtabs()) // 8, 1)
    return line + " " * (column - len(line.expandtabs()))


def _spelled(name: str, origin: str, like: str) -> str:
    return f"{name}." if like.endswith(".") else relative(name, origin)


def _line_like(peer: Record, spec: RecordSpec, anchor: Record) -> str:
    """The new record's line, to stand below `anchor`."""
    parts, text = peer.layout(), peer.source.text
    fields = [token for token in peer.entry().fields if token.start <= parts.data[0].start]
    value = _spelled(spec.value, anchor.origin, parts.data[0].text) if spec.type == "PTR" else spec.value
    words = {
        fields[0]: _spelled(spec.name, anchor.origin, fields[0].text),
        parts.type: spec.type.lower() if parts.type.text.islower() else spec.type,
        parts.data[0]: value,
    }
    line = words[fields[0]]
    for before, token in zip(fields, fields[1:]):
        gap = text[before.end : token.start]
        column = len(text[peer.start : token.start].expandtabs())
        line = _padded(line, gap if re.fullmatch(r"[ \t]+", gap) else " ", column) + words.get(token, token.text)
    return line


def _plain_line(spec: RecordSpec) -> str:
    return f"{spec.name}.\tIN\t{spec.type}\t{spec.value}{'.' if spec.type == 'PTR' else ''}"


class _Editor:
    def __init__(self, zone: Zone, remove: Collection[Record], writable: Collection[str]) -> None:
        self.zone, self.remove, self.writable = zone, set(remove), writable
        self._groups: dict[tuple[str, str], tuple[list[tuple[tuple[int, str], ...]], list[int]]] = {}

    @cached_property
    def _candidates(self) -> dict[tuple[str, str], list[int]]:
        """Indexes of the records that may serve as peers, by type and by decreasing similarity."""
        groups = defaultdict(list)
        for index, record in enumerate(self.zone.records):
            is_host = record.type in ("A", "AAAA", "PTR") and not record.name.startswith("*")
            is_line = not (record.generated or record.borrows_owner) and record.source.path in self.writable
            if is_host and is_line and is_within(record.name, self.zone.origin):
                for key in self._similarity_keys(record):
                    groups[key].append(index)
        return groups

    @staticmethod
    def _similarity_keys(record: Record | RecordSpec) -> list[tuple[str, str]]:
        domain = parent(record.name)
        family = "PTR" if record.type == "PTR" else "address"
        return [(record.type, f"{_stem(record.name)}.{domain}"), (family, domain), (family, "")]

    def _peer(self, spec: RecordSpec) -> int | None:
        """The most similar record with the next lower address."""
        key = next((key for key in self._similarity_keys(spec) if key in self._candidates), None)
        if key is None:
            return None
        if key not in self._groups:
            ranked = sorted((_rank(self.zone.records[index]), index) for index in self._candidates[key])
            self._groups[key] = [rank for rank, _ in ranked], [index for _, index in ranked]
        ranks, indexes = self._groups[key]
        return indexes[max(bisect_right(ranks, _rank(spec)) - 1, 0)]

    def beside_peer(self, spec: RecordSpec) -> Edit:
        index = self._peer(spec)
        if index is None:
            return self.at_end(spec)
        records = self.zone.records
        peer = anchor = records[index]
        # A record without a name would inherit that of a new line above it.
        for later in range(index + 1, len(records)):
            if not records[later].borrows_owner or records[later].source is not peer.source:
                break
            anchor = records[later]
        offset = peer.source.past_marked_block(anchor.end, len(peer.source.text))
        return peer.source.insert_lines(offset, [_line_like(peer, spec, anchor)])

    def at_end(self, spec: RecordSpec) -> Edit:
        """The name is absolute, since the file may end under any origin."""
        source = self.zone.source
        last_line = source.line_start(len(source.text) - 1)
        closes_file = re.fullmatch(r";+ *(EOF|end)\b.*\s*", source.text[last_line:], re.IGNORECASE)
        offset = source.past_marked_block(last_line, len(source.text)) if closes_file else len(source.text)
        return source.insert_lines(offset, [_plain_line(spec)])

    def removals(self) -> Iterator[Edit]:
        """A record that relied on a removed line for its name or TTL now states them itself."""
        owner_is_lost = ttl_is_lost = False
        kept_ttl = None
        for record in self.zone.records if self.remove else ():
            if record in self.remove:
                yield record.source.replace(record.start, record.end, "")
                owner_is_lost, ttl_is_lost = owner_is_lost or not record.borrows_owner, True
                continue
            if record.generated:
                continue
            if owner_is_lost and record.borrows_owner:
                yield record.source.replace(record.start, record.start, relative(record.name, record.origin))
            if ttl_is_lost and record.borrows_ttl and record.ttl != kept_ttl:
                start = record.layout().type.start
                yield record.source.replace(start, start, f"{record.ttl} ")
            owner_is_lost, ttl_is_lost, kept_ttl = False, False, record.ttl


def _new_value(record: Record, spec: RecordSpec) -> Edit:
    data = record.layout().data
    value = _spelled(spec.value, record.origin, data[0].text) if spec.type == "PTR" else spec.value
    return record.source.replace(data[0].start, data[-1].end, value)


def _differs_as_intended(before: Zone, after: Zone, add: Sequence[RecordSpec], remove: Sequence[Record]) -> bool:
    kept, now = before.facts() - Counter(record.fact for record in remove), after.facts()
    gained = Counter(fact[:3] for fact in (now - kept).elements())
    return not kept - now and gained == Counter(spec[:3] for spec in add)


def edit_zone(
    workspace: Workspace, zone: Zone, add: Sequence[RecordSpec], remove: Sequence[Record], writable: Collection[str]
) -> list[Edit]:
    """New records go into the `writable` files only. The serial is left as it is."""
    outgoing = {(record.name, record.type): record for record in remove}
    replaced = {outgoing[spec[:2]]: spec for spec in add if spec[:2] in outgoing}
    new = [spec for spec in add if spec[:2] not in outgoing]
    editor = _Editor(zone, [record for record in remove if record not in replaced], writable)
    changes = [*editor.removals(), *(_new_value(record, spec) for record, spec in replaced.items())]
    for place in (editor.beside_peer, editor.at_end):
        edits = [*changes, *map(place, sorted(new, key=_rank))]
        trial = workspace.copy()
        trial.apply(edits)
        with contextlib.suppress(GpuFleetError):
            if _differs_as_intended(zone, Zone(trial, zone.source.path, zone.origin, zone.directory), add, remove):
                return edits
    records = ", ".join(f"{name} {kind}" for name, kind in [*(spec[:2] for spec in add), *outgoing][:5])
    raise GpuFleetError(
        f"{records} cannot be edited in {zone.source.path} without changing other records too, "
        "as happens when a file is included twice. Nothing was changed: make this edit by hand."
    )


def serial_edit(zone: Zone, serial: int) -> Edit:
    token = zone.serial_token
    return zone.soa.source.replace(token.start, token.end, str(serial).zfill(len(token.text) * (token.text[0] == "0")))
