"""Versions as OpenShift, Kubernetes, operators and drivers spell them, in one total order, and ranges of them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ...errors import GpuFleetError

MAX_VERSION_LENGTH, MAX_RANGE_LENGTH, MAX_ALTERNATIVES = 200, 2000, 500
_VERSION = re.compile(r"v?([0-9]+(?:\.[0-9]+)*)(?:-([0-9a-z]+(?:[._-][0-9a-z]+)*))?(?:\+[0-9a-z]+(?:[._-][0-9a-z]+)*)?")
_CLAUSE = re.compile(r"(>=|<=|==|!=|>|<|=)?\s*([^\s<>=!]+)\s*")
# In rising order. `ec` and `fc` are OpenShift's engineering and feature candidates.
_PRE_RELEASES = ("dev", "snapshot", "ci", "nightly", "alpha", "beta", "ec", "fc", "pre", "preview", "rc")
_BELOW, _RELEASE, _VENDOR_BUILD = -1, 0, 1


def _text(what: str, typed: object, longest: int) -> str:
    if isinstance(typed, float):
        raise GpuFleetError(f"The {what} {typed} is a number, and YAML reads 4.20 as 4.2. Put it in quotes.")
    if isinstance(typed, bool) or not isinstance(typed, (str, int)):
        raise GpuFleetError(f"{str(typed)[:100]} is not a {what}: a text is expected.")
    if len(text := str(typed).strip()) > longest:
        raise GpuFleetError(f"The {what} {text[:40]}... is longer than {longest} characters.")
    return text


def _rank(part: str) -> tuple[int, int, str]:
    if part.isdigit():
        return 0, int(part), ""
    return (1, _PRE_RELEASES.index(part), "") if part in _PRE_RELEASES else (2, 0, part)


@dataclass(frozen=True, order=True)
class Version:
    """A missing part is 0, and `+build` is ignored. A pre-release sorts below its release; other builds above."""

    numbers: tuple[int, ...]
    stage: int
    build: tuple[tuple[int, int, str], ...]
    text: str = field(compare=False)

    @classmethod
    def parse(cls, typed: object) -> Version:
        text = _text("version", typed, MAX_VERSION_LENGTH)
        if not (match := _VERSION.fullmatch(text.lower())):
            raise GpuFleetError(f"{text!r} is not a version such as 4.20, v25.10.1 or 1.34.3-gke.1318000.")
        numbers = list(map(int, match[1].split(".")))
        while numbers and not numbers[-1]:
            numbers.pop()
        parts = re.findall(r"[0-9]+|[a-z]+", match[2] or "")
        words = [part for part in parts if part.isalpha()]
        is_commit = re.fullmatch(r"[0-9a-f]{7,}", match[2] or "")
        # `-0` is the customary spelling of "below every pre-release".
        is_early = parts == ["0"] or bool(words and words[0] in _PRE_RELEASES and not is_commit)
        stage = _BELOW if is_early else _VENDOR_BUILD if parts else _RELEASE
        return cls(tuple(numbers), stage, tuple(map(_rank, parts)), text)


# A place between versions: just below one (0) or just above it (1).
Bound = tuple[Version, int]


@dataclass(frozen=True)
class Span:
    low: Bound | None = None
    high: Bound | None = None
    holes: frozenset[Version] = frozenset()

    def __contains__(self, version: Version) -> bool:
        above, below = self.low is None or self.low <= (version, 0), self.high is None or (version, 1) <= self.high
        return above and below and version not in self.holes

    def __and__(self, other: Span) -> Span:
        lows, highs = filter(None, (self.low, other.low)), filter(None, (self.high, other.high))
        whole = Span(max(lows, default=None), min(highs, default=None))
        return Span(whole.low, whole.high, frozenset(hole for hole in self.holes | other.holes if hole in whole))

    def __bool__(self) -> bool:
        if self.low is None or self.high is None:
            return True
        return self.low < self.high and (self.low[0] != self.high[0] or not self.holes)

    def __str__(self) -> str:
        if self.low and self.high and self.low[0] == self.high[0]:
            return f"== {self.low[0].text}"
        clauses = [f"{'>' if self.low[1] else '>='} {self.low[0].text}"] if self.low else []
        clauses += [f"{'<=' if self.high[1] else '<'} {self.high[0].text}"] if self.high else []
        return ", ".join([*clauses, *(f"!= {hole.text}" for hole in sorted(self.holes))])


def _clause(operator: str, version: Version) -> Span:
    below, above = (version, 0), (version, 1)
    spans = {">=": Span(below), ">": Span(above), "<": Span(None, below), "<=": Span(None, above)}
    return Span(holes=frozenset([version])) if operator == "!=" else spans.get(operator, Span(below, above))


def _alternative(text: str, whole: str) -> Span:
    span, parts = Span(), text.split(",")
    for part in map(str.strip, parts):
        clauses = list(_CLAUSE.finditer(part))
        complete = clauses and "".join(clause[0] for clause in clauses) == part
        # The operator may be omitted only for a single version, or `>= 4,20` would be read as two clauses.
        if not complete or not (len(parts) == len(clauses) == 1 or all(clause[1] for clause in clauses)):
            raise GpuFleetError(f"{whole!r} is not a range such as '>= 4.14, < 4.20 || >= 4.21.3'.")
        for clause in clauses:
            span &= _clause(clause[1], Version.parse(clause[2]))
    return span


@dataclass(frozen=True)
class Range:
    """A version must match one of the alternatives. A range that no version matches is falsy."""

    spans: tuple[Span, ...]

    @classmethod
    def parse(cls, typed: object) -> Range:
        text = _text("range", typed, MAX_RANGE_LENGTH)
        return cls(tuple(filter(None, [_alternative(part, text) for part in text.split("||")])))

    def __contains__(self, version: Version) -> bool:
        return any(version in span for span in self.spans)

    def __and__(self, other: Range) -> Range:
        spans = dict.fromkeys(filter(None, (own & theirs for own in self.spans for theirs in other.spans)))
        if len(spans) > MAX_ALTERNATIVES:
            raise GpuFleetError(f"The ranges intersect in more than {MAX_ALTERNATIVES} alternatives.")
        return Range(tuple(spans))

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __str__(self) -> str:
        return " || ".join(map(str, self.spans))

    def undercuts(self, base: Range) -> bool:
        """Whether one of its floors is below the base's floor for the same release track, or below them all."""
        tracks = [Span(span.low, span.high) for span in base.spans]
        for span in self.spans:
            near = [track for track in tracks if track & Span(span.low, span.high)] or tracks
            if span.low and all(track.low and span.low < track.low for track in near):
                return True
        return False


def satisfies(version: object, wanted: object) -> bool:
    return Version.parse(version) in Range.parse(wanted)
