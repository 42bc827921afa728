"""JSON as Kea reads it, with comments, spare commas and includes, and edits that keep all of those."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..source import Edit, Source, Token, shown
from ..workspace import Includes, path_in_file
from .spacing import Block

GRAMMAR = re.compile(
    r'(?P<blank>\s+)|(?P<comment>(?:#|//)[^\n]*|/\*.*?\*/)|(?P<string>"[^"\\\n]*(?:\\.[^"\\\n]*)*")'
    r'|(?P<include><\?\s*include\s*"[^"\n]*"\s*\?>)|(?P<unclosed>"|/\*)|(?P<mark>[][{}:,])|(?P<word>[\w.+-]+|.)',
    re.DOTALL | re.ASCII,
)
MAX_NESTING = 100
_CLOSER = {"{": "}", "[": "]"}
_WORD = re.compile(r"true|false|null|[-+]?[0-9.][0-9.eE+-]*")


class Placed(NamedTuple):
    source: Source
    token: Token


@dataclass(eq=False)
class Node:
    first: Placed
    last: Placed
    key: Placed | None = None
    items: list[Node] = field(default_factory=list)
    comma: Placed | None = None  # the one that follows it

    @property
    def source(self) -> Source:
        return self.last.source

    @property
    def start(self) -> int:
        return (self.key or self.first).token.start

    @property
    def end(self) -> int:
        return self.last.token.end

    @property
    def is_in_one_file(self) -> bool:
        return (self.key or self.first).source is self.first.source is self.last.source

    @property
    def is_object(self) -> bool:
        return self.first.token.text == "{"

    @property
    def is_list(self) -> bool:
        return self.first.token.text == "["

    @property
    def name(self) -> str | None:
        return _text(self.key.token) if self.key else None

    @property
    def place(self) -> str:
        return self.first.source.place(self.first.token.start)

    def get(self, name: str) -> Node | None:
        return next((item for item in reversed(self.items) if item.name == name), None)

    def text(self, name: str) -> str:
        """The member's string, number or truth value as text; empty if there is none."""
        member = self.get(name)
        return _text(member.first.token) if member and member.first.token.kind != "mark" else ""

    def objects(self, name: str) -> list[Node]:
        member = self.get(name)
        return [item for item in member.items if item.is_object] if member and member.is_list else []

    def data(self, without: Collection[Node]) -> Any:
        """For comparison. A list without items counts as no list."""
        if self.first.token.kind != "mark":
            return self.first.token.text
        pairs = [(item.name, item.data(without)) for item in self.items if item not in without]
        return [pair for pair in pairs if pair != ("reservations", [])]


def _text(token: Token) -> str:
    if token.kind != "string":
        return token.text
    try:
        return str(json.loads(token.text)) if "\\" in token.text else token.text[1:-1]
    except ValueError:
        return token.text[1:-1]


def _significant(includes: Includes, source: Source, folder: str) -> Iterator[Placed]:
    for token in source.tokens(GRAMMAR):
        if token.kind == "include":
            path = os.path.join(folder, path_in_file(token.text.split('"')[1]))
            with includes.open(path, source, token.start) as included:
                yield from _significant(includes, included, folder)
        elif token.kind not in ("blank", "comment"):
            yield Placed(source, token)


class _Parser:
    def __init__(self, tokens: Iterator[Placed], main: Source) -> None:
        self._tokens = tokens
        self._end = Placed(main, Token("end", "", max(len(main.text) - 1, 0)))
        self.next = next(tokens, self._end)

    def take(self, *kinds_or_marks: str) -> Placed:
        taken = self.next
        kind, text, start = taken.token
        if (text if kind == "mark" else kind) not in kinds_or_marks or (kind == "word" and not _WORD.fullmatch(text)):
            found = {"end": "the end of the file", "string": "a string", "word": "an unquoted word"}.get(kind)
            raise taken.source.error(start, f"this is not valid JSON: {found or shown(text)} is not expected here")
        self.next = next(self._tokens, self._end)
        return taken

    def value(self, key: Placed | None, depth: int) -> Node:
        first = self.take("string", "word", "{", "[")
        node = Node(first, first, key)
        if first.token.kind != "mark":
            return node
        if depth > MAX_NESTING:
            raise first.source.error(first.token.start, f"values are nested deeper than the limit of {MAX_NESTING}")
        closer = _CLOSER[first.token.text]
        while self.next.token.text != closer and (not node.items or node.items[-1].comma):
            name = self.take("string") if node.is_object else None
            if name:
                self.take(":")
            item = self.value(name, depth + 1)
            node.items.append(item)
            while self.next.token.text == ",":
                comma = self.take(",")
                item.comma = item.comma or comma
        node.last = self.take(closer)
        return node


def parse(includes: Includes, path: str) -> Node:
    with includes.open(path) as source:
        parser = _Parser(_significant(includes, source, os.path.dirname(path)), source)
        root = parser.value(None, 0)
        parser.take("end")
    return root


def _close_comma(item: Node) -> Token | None:
    """Its comma, if that follows it on the same line."""
    if item.comma and item.comma.source is item.source:
        gap = item.source.text[item.end : item.comma.token.start]
        return None if gap.strip(" \t") or item.comma.token.start < item.end else item.comma.token
    return None


def _block(item: Node, container: Node) -> Block:
    index, comma = container.items.index(item), _close_comma(item)
    before, after = (
        [other for other in side if other.is_in_one_file and other.source is item.source]
        for side in (container.items[max(index - 1, 0) : index], container.items[index + 1 : index + 2])
    )
    end = comma.end if comma else item.end
    return Block(item.source, item.start, end, before[0].end if before else None, after[0].start if after else None)


def insert_after(item: Node, container: Node, texts: Sequence[str]) -> list[Edit]:
    """Puts new items after this one. The texts are already indented."""
    source, comma = item.source, _close_comma(item)
    end = comma.end if comma else item.end
    indent = source.indent(item.start if item.is_in_one_file else item.end)
    if not source.ends_line(end) or (item.comma and not comma):
        on_own_line = not item.comma and item.is_in_one_file and source.starts_line(item.start)
        text = "".join((",\n" + indent if on_own_line else ", ") + text for text in texts)
        return [source.replace(item.end, item.end, text.replace("\n", source.newline(end)))]
    limit = container.end if container.source is source else len(source.text)
    offset = source.past_marked_block(source.line_end(end), limit)
    blank = "\n" * len(_block(item, container).parting()) if container.is_list and item.is_in_one_file else ""
    text = ",\n".join(blank + indent + text for text in texts)
    if comma:
        return [source.insert_lines(offset, f"{text},".split("\n"))]
    if offset > source.line_end(end):  # the block's tool would erase a comma inside it
        return [source.insert_lines(offset, "\n".join(f"{indent}, {text}" for text in texts).split("\n"))]
    return [source.replace(end, end, ","), source.insert_lines(offset, text.split("\n"))]


def insert_into_empty(container: Node, texts: Sequence[str]) -> Edit:
    source, bracket = container.first
    if not source.ends_line(bracket.end):
        return source.replace(bracket.end, bracket.end, ", ".join(" ".join(text.split()) for text in texts))
    indent = source.indent(bracket.start) + "  "
    return source.insert_lines(source.line_end(bracket.end), (indent + f",\n{indent}".join(texts)).split("\n"))


def remove_items(container: Node, to_remove: Collection[Node]) -> Iterator[Edit]:
    """Removes each item with one comma: the following one if on the same line, else the preceding one."""
    spare: list[Placed] = []
    for item in container.items:
        if item not in to_remove:
            spare = [item.comma] if item.comma else []
            continue
        source = item.source
        if container.is_list and item.is_in_one_file:
            yield from _block(item, container).parting_removal()
        if comma := _close_comma(item):
            yield source.remove(item.start, comma.end)
            continue
        other = spare[0] if spare else item.comma
        spare = [item.comma] if spare and item.comma else []
        between = source.text[other.token.end : item.start] if other and other.source is source else "-"
        is_alone = source.starts_line(item.start) and source.ends_line(item.end)
        if other and other.token.end <= item.start and not between.strip() and not is_alone:
            is_line = source.starts_line(other.token.start) and source.ends_line(item.end)
            yield (
                source.remove(other.token.start, item.end)
                if is_line
                else source.replace(other.token.start, item.end, "")
            )
            continue
        yield source.remove(item.start, item.end)
        if other:
            yield other.source.replace(other.token.start, other.token.end, "")
