"""The text of a configuration file, places in it, and edits that leave every other byte alone."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ..errors import GpuFleetError

_LEADING_COMMENTS = re.compile(r"(?:\s|\{|/\*.*?\*/|(?:#|;|//|\$TTL|\$ORIGIN)[^\n]*)*", re.DOTALL)
_BANNER = re.compile(
    r"\b(?:auto-?generated|automatically generated|generated (?:automatically|by|from|file)(?! (?:the |a )?\$GENERATE)"
    r"|file (?:is|was) generated"
    r"|do not (?:edit|modify)(?![^\n]{0,60}\b(?:without|unless|while|before)\b)|will be overwritten"
    r"|ansible[ _]managed(?! block)|managed by (?:ansible|puppet|chef|salt|foreman|cobbler))\b",
    re.IGNORECASE,
)
_BLOCK_MARKER = re.compile(r"^[ \t]*(?:#|;|//)[^\n]*?\b(BEGIN|END)\b", re.MULTILINE)
_BLANKS = re.compile(r"[ \t]*")


def to_text(content: bytes) -> str:
    """Bytes that are not UTF-8 survive: `to_bytes` gives them back."""
    return content.decode("utf-8", "surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Edit(NamedTuple):
    path: str
    start: int
    end: int
    text: str


class Source:
    """A file's text, which always ends in a newline."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text

    def tokens(self, grammar: re.Pattern[str], start: int = 0) -> Iterator[Token]:
        """Every character is in one token. The grammar's group `unclosed` takes a quote or comment without an end."""
        for match in grammar.finditer(self.text, start):
            if match.lastgroup == "unclosed":
                raise self.error(match.start(), f"the {match.group()} here is never closed")
            yield Token(match.lastgroup or "", match.group(), match.start())

    def place(self, offset: int) -> str:
        line = self.text.count("\n", 0, offset) + 1
        return f"{self.path}, line {line}"

    def error(self, offset: int, problem: str) -> GpuFleetError:
        return GpuFleetError(f"{self.place(offset)}: {problem}.")

    @cached_property
    def banner(self) -> str | None:
        """The words in the opening comments which say that a program writes this file."""
        opening = _LEADING_COMMENTS.match(self.text[:2000])
        found = opening and _BANNER.search(opening.group())
        return found.group() if found else None

    def line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def line_end(self, offset: int) -> int:
        """Where the next line starts."""
        return self.text.find("\n", offset) + 1 or len(self.text)

    def newline(self, offset: int) -> str:
        return "\r\n" if self.text.endswith("\r\n", 0, self.line_end(offset)) else "\n"

    def indent(self, offset: int) -> str:
        blanks = _BLANKS.match(self.text, self.line_start(offset))
        return blanks.group() if blanks else ""

    def gap(self, start: int, end: int) -> str:
        """The spacing between two tokens, without its comments and empty lines."""
        between = self.text[start:end]
        return "\n" + self.indent(end) if "\n" in between else " " if between.strip(" \t") else between

    def starts_line(self, offset: int) -> bool:
        return not self.text[self.line_start(offset) : offset].strip(" \t")

    def ends_line(self, offset: int) -> bool:
        """Whether at most a comment follows on this line."""
        rest = self.text[offset : self.line_end(offset)].strip(" \t\r\n")
        is_block_comment = rest.startswith("/*") and rest.find("*/", 2) == len(rest) - 2
        return not rest or rest.startswith(("#", "//")) or is_block_comment

    @cached_property
    def _markers(self) -> list[tuple[int, str]]:
        return [(match.start(), match.group(1)) for match in _BLOCK_MARKER.finditer(self.text)]

    def past_marked_block(self, offset: int, limit: int) -> int:
        """Moves `offset` past a BEGIN/END block that ends before `limit`, since its tool would erase new lines."""
        index = bisect_left(self._markers, (offset, ""))
        around = self._markers[max(index - 1, 0) : index + 1]
        if [word for _, word in around] == ["BEGIN", "END"] and around[1][0] < limit:
            return self.line_end(around[1][0])
        return offset

    def replace(self, start: int, end: int, text: str) -> Edit:
        return Edit(self.path, start, end, text)

    def insert_lines(self, offset: int, lines: Sequence[str]) -> Edit:
        """`offset` is the start of a line. The new ones end as the line above them does."""
        newline = self.newline(max(offset - 1, 0))
        return self.replace(offset, offset, "".join(line + newline for line in lines))

    def remove(self, start: int, end: int) -> Edit:
        """Removes whole lines if only a comment remains on them. Otherwise removes the text and one space."""
        if self.starts_line(start) and self.ends_line(end):
            return self.replace(self.line_start(start), self.line_end(end), "")
        has_own_blank = self.text[start - 1 : start] == " " and not self.starts_line(start)
        return self.replace(start - has_own_blank, end, "")


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def shown(text: str) -> str:
    """A word from a file, fit for a message."""
    return ascii(text[:80])
