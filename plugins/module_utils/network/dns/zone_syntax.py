"""The words of a zone file, the entries they form, and the templates of $GENERATE."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Callable, NamedTuple

from ..source import Source, Token

GRAMMAR = re.compile(
    r'(?P<blank>[ \t]+)|(?P<word>(?:[^ \t\r\n;()"\\]|\\[^\r\n])+)|(?P<newline>\r\n?|\n)'
    r'|(?P<comment>;[^\n]*)|(?P<string>"(?:[^"\\\n]|\\.)*")|(?P<open>\()|(?P<close>\))|(?P<unclosed>["\\])',
    re.DOTALL,
)
_DURATION = re.compile(r"(?:[0-9]{1,10}[wdhms])+|[0-9]{1,10}", re.IGNORECASE)
_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "": 1}
_RANGE = re.compile(r"([0-9]{1,10})-([0-9]{1,10})(?:/([0-9]{1,10}))?")
_PLACEHOLDER = re.compile(r"(\\.|\$\$)|\$(?:\{([+-]?[0-9]{1,10})(?:,([0-9]{1,3})(?:,([doxXnN]))?)?\}|(\{))?")


class Entry(NamedTuple):
    """A record or directive, from the start of its first line to the end of its last."""

    fields: list[Token]
    start: int
    end: int
    indented: bool


def entries(source: Source, start: int = 0) -> Iterator[Entry]:
    fields: list[Token] = []
    depth = 0
    for token in source.tokens(GRAMMAR, start):
        kind = token.kind
        if kind == "word" or kind == "string":
            fields.append(token)
        elif kind == "newline" and not depth:
            if fields:
                yield Entry(fields, start, token.end, source.text[start] in " \t")
                fields = []
            start = token.end
        elif kind == "open":
            depth += 1
        elif kind == "close":
            if not depth:
                raise source.error(token.start, "this ) closes nothing")
            depth -= 1
    if depth:
        raise source.error(start, "the ( of this entry is never closed")


def duration(text: str) -> int | None:
    """The seconds of a TTL such as 3600 or 1h30m."""
    if not _DURATION.fullmatch(text):
        return None
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"([0-9]+)([a-z]?)", text.lower()))


def generate_range(text: str) -> range:
    match = _RANGE.fullmatch(text)
    if not match or int(match[1]) > int(match[2]):
        raise ValueError(text)
    return range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))


def _nibbles(number: int, width: int) -> str:
    """BIND counts the dots towards the width, so an even one ends with a dot."""
    digits = ".".join(reversed(f"{number:x}"))
    return (digits + ".0" * width)[: max(width, len(digits))]


def template(text: str) -> Callable[[int], str]:
    """One side of a $GENERATE, as a function of the counter."""
    if len(text) > 1024 or any(match[5] for match in _PLACEHOLDER.finditer(text)):
        raise ValueError(text)

    def fill(match: re.Match[str], counter: int) -> str:
        if match[1]:
            return "\\$" if match[1] == "$$" else match[1]
        number, width, base = counter + int(match[2] or 0), int(match[3] or 0), match[4] or "d"
        return _nibbles(number, width) if base in "nN" else format(number, f"0{width or ''}{base}")

    return lambda counter: _PLACEHOLDER.sub(lambda match: fill(match, counter), text)
