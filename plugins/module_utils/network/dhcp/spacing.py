"""The blank lines that part the entries of a file."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..source import Edit, Source

_BLANK_LINES = re.compile(r"(?<=\n)(?:[ \t\r]*\n)+")


def blank_lines_above(source: Source, line_start: int) -> tuple[int, int]:
    """How many there are, and where they start."""
    count = 0
    while line_start and not source.text[(above := source.line_start(line_start - 1)) : line_start].strip():
        count, line_start = count + 1, above
    return count, line_start


class Block(NamedTuple):
    """An entry, and the entries directly before and after it in its file."""

    source: Source
    start: int
    end: int
    previous_end: int | None
    next_start: int | None

    def _blank_lines(self, start: int, end: int) -> int:
        found = _BLANK_LINES.search(self.source.text, start, end)
        return found.group().count("\n") if found else 0

    def parting(self) -> list[str]:
        """The blank lines for a new entry below this one. The smaller gap counts: a larger one parts two groups."""
        source = self.source
        spans = [(self.previous_end, self.start), (self.end, self.next_start)]
        gaps = [self._blank_lines(start, end) for start, end in spans if start is not None and end is not None]
        if not gaps and "\n" in source.text[self.start : self.end]:
            top = source.line_start(self.start)
            while top and source.text[(above := source.line_start(top - 1)) : top].lstrip().startswith(("#", "//")):
                top = above
            gaps = [blank_lines_above(source, top)[0]]
        return [""] * min(gaps, default=0)

    def parting_removal(self) -> list[Edit]:
        """The blank lines above go with the entry, unless they must still part what follows."""
        source = self.source
        if not (source.starts_line(self.start) and source.ends_line(self.end)):
            return []
        top, below = source.line_start(self.start), source.line_end(self.end)
        is_blank_below = not source.text[below : source.line_end(below)].strip()
        is_peer_below = self.next_start is not None and not self._blank_lines(self.end, self.next_start)
        if is_blank_below or (self.previous_end is not None and not is_peer_below):
            return [source.replace(blank_lines_above(source, top)[1], top, "")]
        return []
