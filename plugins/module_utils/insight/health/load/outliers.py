"""Adds to each card what its recorded test found, and names the cards that were slower than their like."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median

from ....kube.kinds import Object
from ....kube.objects import name_of
from ..card import DEGRADED, HEALTHY, NO_ACTION, Card, Finding
from .record import Entry, entry_for, read_record

MIN_CARDS = 4
# Iglewicz and Hoaglin's modified z-score, and their limit for it.
MAD_TO_SIGMA, MAX_SCORE = 1 / 0.6745, 3.5
# Cards that agree closely make any difference significant, so it must be large too. Hosts differ more than chips do.
MIN_SHORTFALL, MIN_BANDWIDTH_SHORTFALL = 0.15, 0.25
BANDWIDTH_UNIT = "GB/s"
REMEDY = "Compare its cooling, power limit and slot with those of the other cards."


def _group(entry: Entry, figure: str) -> tuple[str, ...]:
    link = entry.link if figure.endswith(BANDWIDTH_UNIT) else None
    return tuple(map(str, (figure, entry.model, entry.image, link)))


class Fleet:
    """The records of all Nodes, so that a run on one node still has cards to compare with."""

    def __init__(self, nodes: Iterable[Object]) -> None:
        self._records = {name_of(node): read_record(node) for node in nodes}
        self._figures: dict[tuple[str, ...], list[float]] = defaultdict(list)
        for entry in (entry for entries in self._records.values() for entry in entries if entry.verdict == HEALTHY):
            for figure, value in entry.figures.items():
                self._figures[_group(entry, figure)].append(value)

    def _shortfalls(self, entry: Entry) -> Iterator[str]:
        for figure, value in entry.figures.items():
            if len(values := self._figures[_group(entry, figure)]) < MIN_CARDS:
                continue
            middle = median(values)
            spread = MAD_TO_SIGMA * median(abs(other - middle) for other in values)
            share = MIN_BANDWIDTH_SHORTFALL if figure.endswith(BANDWIDTH_UNIT) else MIN_SHORTFALL
            if middle > 0 and middle - value > max(MAX_SCORE * spread, share * middle):
                peers = f"the median of {len(values)} like cards, {middle:g}"
                yield f"{figure}: {value:g} is {1 - value / middle:.0%} below {peers}"

    def apply(self, node: str, cards: Sequence[Card]) -> None:
        for card in cards:
            if entry := entry_for(card, cards, self._records.get(node, ())):
                card.load = entry.summary()
                slow = "; ".join(self._shortfalls(entry))
                outlier = [Finding("load-outlier", DEGRADED, NO_ACTION, slow, REMEDY)] if slow else []
                again = f"To test it again, run the playbook `verify` with `-e gpu_health_level={entry.level}`."
                for finding in (*entry.findings, *outlier):
                    evidence = f"the {entry.level} test of {entry.time}: {finding.evidence}"
                    card.add(replace(finding, evidence=evidence, remedy=f"{finding.remedy} {again}"))
