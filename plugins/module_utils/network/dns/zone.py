"""Reads a zone as BIND does, and remembers where each record is written."""

from __future__ import annotations

import os
import re
import socket
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv6Address
from typing import NamedTuple

from ...errors import GpuFleetError
from ..source import Source, Token, shown, unquoted
from ..workspace import Includes, Workspace, path_in_file
from .names import absolute, is_within, label_text, lineage
from .zone_syntax import Entry, duration, entries, generate_range, template

MAX_GENERATED = 300_000

_CLASSES = ("IN", "CLASS1", "CH", "CHAOS", "HS", "HESIOD")
_NUMBERED_TYPES = {"TYPE1": "A", "TYPE2": "NS", "TYPE5": "CNAME", "TYPE12": "PTR", "TYPE28": "AAAA", "TYPE39": "DNAME"}
_NAME_TYPES = ("PTR", "CNAME", "NS", "DNAME")
_TYPE = re.compile(r"[A-Z][A-Z0-9-]{0,15}")
_SERIAL_FIELD, _MINIMUM_FIELD = 2, 6


class Layout(NamedTuple):
    """The fields of a record's entry, by their meaning."""

    owner: Token | None
    ttl: Token | None
    type: Token
    data: list[Token]

    @property
    def type_name(self) -> str:
        written = self.type.text.upper()
        return _NUMBERED_TYPES.get(written, written)


def layout(fields: list[Token], has_owner: bool) -> Layout:
    """Raises ValueError if the fields name no type."""
    ttl = None
    for index in range(has_owner, len(fields)):
        token = fields[index]
        word = token.text.upper()
        if word in _CLASSES:
            continue
        if ttl is None and word[0].isdigit() and duration(word) is not None:
            ttl = token
        elif _TYPE.fullmatch(word):
            return Layout(fields[0] if has_owner else None, ttl, token, fields[index + 1 :])
        else:
            raise ValueError(token.text)
    raise ValueError(fields[-1].text)


class Record(NamedTuple):
    name: str
    type: str
    value: str
    ttl: int
    source: Source
    start: int
    end: int
    origin: str
    generated: bool
    borrows_owner: bool
    # Without $TTL, a record that states none has that of the record before it.
    borrows_ttl: bool

    @property
    def place(self) -> str:
        return self.source.place(self.start) + (", by $GENERATE" if self.generated else "")

    @property
    def obstacle(self) -> str | None:
        return "split the range of that $GENERATE by hand" if self.generated else None

    @property
    def fact(self) -> tuple[str, str, str, int]:
        return self.name, self.type, self.value, self.ttl

    def entry(self) -> Entry:
        return next(entries(self.source, self.start))

    def layout(self) -> Layout:
        return layout(self.entry().fields, not self.borrows_owner)


def _decoded(kind: str, words: list[str]) -> str:
    """Data in the generic form of RFC 3597, as it is usually written."""
    data = bytes.fromhex("".join(words[2:]))
    if kind not in _NAME_TYPES:
        return socket.inet_ntop(socket.AF_INET if kind == "A" else socket.AF_INET6, data)
    labels = []
    while data and data[0]:
        labels.append(label_text(data[1 : 1 + data[0]]))
        data = data[1 + data[0] :]
    return ".".join(labels) + "."


def _value(kind: str, words: list[str], origin: str) -> str:
    """In one spelling for the types that we reason about; as written for the rest."""
    if kind == "SOA":
        return " ".join(words[:_SERIAL_FIELD] + words[_SERIAL_FIELD + 1 :])
    if kind not in ("A", "AAAA", *_NAME_TYPES):
        return " ".join(words)
    if words[:1] == ["\\#"]:
        words = [_decoded(kind, words)]
    if len(words) != 1:
        raise ValueError(" ".join([kind, *words]))
    try:
        if kind == "A":
            return socket.inet_ntoa(socket.inet_pton(socket.AF_INET, words[0]))
        return str(IPv6Address(words[0])) if kind == "AAAA" else absolute(unquoted(words[0]), origin)
    except (OSError, ValueError):
        raise ValueError(words[0]) from None


@dataclass
class _Context:
    """The state that an included file inherits. Its changes end with that file."""

    origin: str
    owner: str | None = None


class Zone:
    def __init__(self, workspace: Workspace, path: str, origin: str, directory: str | None = None) -> None:
        """`directory` is the server's, where relative includes start. Without it they are looked for near the file."""
        self.origin = origin
        self.directory = directory
        self.records: list[Record] = []
        self._includes = Includes(workspace)
        self._default_ttl: int | None = None
        self._last_ttl: int | None = None
        self._generated = 0
        with self._includes.open(path) as self.source:
            self._folder = os.path.dirname(os.path.abspath(path))
            self._read(self.source, _Context(origin))
        self.files = list(dict.fromkeys(self._includes.paths))
        self.soa = self._find_soa()
        self.serial_token = self.soa.layout().data[_SERIAL_FIELD]
        digits = self.serial_token.text
        if not re.fullmatch("[0-9]{1,20}", digits) or int(digits) >= 2**32:
            raise self.soa.source.error(self.serial_token.start, f"the serial {shown(digits)} is no number below 2^32")
        self.serial = int(digits)

    def _find_soa(self) -> Record:
        found = [record for record in self.records if record.type == "SOA"]
        if own := next((record for record in found if record.name == self.origin), None):
            return own
        if found:
            raise GpuFleetError(f"{found[0].place} starts the zone {found[0].name}, not {self.origin}. Check origin.")
        raise GpuFleetError(f"{self.source.path} has no SOA record. Name the zone's main file, not an include.")

    def _read(self, source: Source, context: _Context) -> None:
        for entry in entries(source):
            try:
                if not entry.indented and entry.fields[0].text.startswith("$"):
                    self._directive(source, entry, context)
                else:
                    self._record(source, entry, context)
            except ValueError as error:
                raise source.error(entry.start, f"cannot make sense of {shown(str(error))}") from None

    def _directive(self, source: Source, entry: Entry, context: _Context) -> None:
        name, *words = (unquoted(token.text) for token in entry.fields)
        name = name.upper()
        if name == "$ORIGIN" and len(words) == 1:
            context.origin = absolute(words[0], context.origin)
        elif name == "$TTL" and len(words) == 1 and duration(words[0]) is not None:
            self._default_ttl = self._last_ttl = duration(words[0])
        elif name == "$INCLUDE" and len(words) in (1, 2):
            inner = _Context(absolute(words[1], context.origin) if words[1:] else context.origin, context.owner)
            with self._includes.open(self._locate(path_in_file(words[0])), source, entry.start) as included:
                self._read(included, inner)
        elif name == "$GENERATE" and len(words) >= 4:
            self._generate(source, entry, context)
        elif name != "$DATE":
            raise ValueError(" ".join([name, *words]))

    def _locate(self, name: str) -> str:
        if self.directory is None and not os.path.isabs(name):
            nearby = [os.path.normpath(os.path.join(self._folder, *[".."] * steps)) for steps in range(3)]
            self.directory = next((f for f in nearby if os.path.exists(os.path.join(f, name))), self._folder)
        return os.path.join(self.directory or "", name)

    def _ttl(self, parts: Layout, kind: str) -> tuple[int, bool]:
        """The record's TTL, and whether it comes from the record before."""
        if parts.ttl:
            self._last_ttl = duration(parts.ttl.text)
            return self._last_ttl or 0, False
        if self._last_ttl is None and kind == "SOA":
            self._default_ttl = self._last_ttl = duration(parts.data[_MINIMUM_FIELD].text)
        if self._default_ttl is not None:
            return self._default_ttl, False
        return self._last_ttl or 0, True

    def _record(self, source: Source, entry: Entry, context: _Context) -> None:
        parts = layout(entry.fields, not entry.indented)
        if parts.owner:
            context.owner = absolute(unquoted(parts.owner.text), context.origin)
        if context.owner is None:
            raise source.error(entry.start, "the first record has no name")
        kind = parts.type_name
        if kind == "SOA" and len(parts.data) != _MINIMUM_FIELD + 1:
            raise source.error(entry.start, f"an SOA has seven fields, and this one has {len(parts.data)}")
        value = _value(kind, [token.text for token in parts.data], context.origin)
        ttl, borrowed = self._ttl(parts, kind)
        where = (source, entry.start, entry.end, context.origin)
        self.records.append(Record(context.owner, kind, value, ttl, *where, False, entry.indented, borrowed))

    def _generate(self, source: Source, entry: Entry, context: _Context) -> None:
        counters = generate_range(entry.fields[1].text)
        self._generated += len(counters)
        if self._generated > MAX_GENERATED:
            raise source.error(entry.start, f"$GENERATE makes more records than the limit of {MAX_GENERATED:,}")
        parts = layout(entry.fields[2:], True)
        kind = parts.type_name
        if len(parts.data) != 1 or kind == "SOA":
            raise ValueError(" ".join(token.text for token in entry.fields))
        owner, data = template(unquoted(entry.fields[2].text)), template(unquoted(parts.data[0].text))
        ttl, borrowed = self._ttl(parts, kind)
        where = (source, entry.start, entry.end, context.origin)
        for counter in counters:
            value = _value(kind, data(counter).split(), context.origin)
            name = absolute(owner(counter), context.origin)
            self.records.append(Record(name, kind, value, ttl, *where, True, False, borrowed))

    @cached_property
    def _by_name(self) -> dict[str, list[Record]]:
        index = defaultdict(list)
        for record in self.records:
            index[record.name].append(record)
        return dict(index)

    @cached_property
    def _by_address(self) -> dict[str, list[Record]]:
        index = defaultdict(list)
        for record in self.records:
            if record.type in ("A", "AAAA") and is_within(record.name, self.origin):
                index[record.value].append(record)
        return dict(index)

    def records_at(self, name: str) -> list[Record]:
        return self._by_name.get(name, [])

    def records_with_address(self, address: str) -> list[Record]:
        return self._by_address.get(address, [])

    def cut_above(self, name: str) -> Record | None:
        """The delegation or DNAME that would hide a record of this name."""
        for domain in lineage(name):
            for record in self.records_at(domain):
                if (record.type == "NS" and domain != self.origin) or (record.type == "DNAME" and domain != name):
                    return record
            if domain == self.origin:
                break
        return None

    def facts(self) -> Counter[tuple[str, str, str, int]]:
        """All that the zone says, apart from its serial."""
        return Counter(record.fact for record in self.records)
