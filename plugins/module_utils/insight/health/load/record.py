"""Each card's last test under load, kept in an annotation of its Node."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from ....gpu.node_labels import LOAD_TEST_ANNOTATION
from ....kube.kinds import Object
from ....kube.objects import annotations_of
from ..card import ACTIONS, HEALTHY, VERDICTS, Card, Finding, gravest

FORMAT = 1
LEVELS = QUICK, MEDIUM, LONG = ("quick", "medium", "long")
# A Node's annotations may hold 256 KiB in all.
MAX_FINDINGS = 4


@dataclass
class Reading:
    """What the vendor's test says of one card. With `obstacle` it did not run to its end."""

    findings: list[Finding] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    obstacle: str = ""
    # The tool has no test of this level for the card's model.
    is_unsupported: bool = False


@dataclass(frozen=True)
class Entry:
    serial: str | None
    uuid: str | None
    address: str | None
    model: str | None
    link: str | None
    level: str
    time: str
    image: str
    findings: tuple[Finding, ...]
    figures: dict[str, float]
    boot_id: str = ""

    @classmethod
    def of(cls, card: Card, level: str, time: str, image: str, reading: Reading, boot_id: str = "") -> Entry:
        findings = sorted(dict.fromkeys(reading.findings), key=lambda finding: -VERDICTS.index(finding.verdict))
        kept = tuple(Finding(**finding.as_data()) for finding in findings[:MAX_FINDINGS])
        identity = card.serial, card.uuid, card.address, card.model, card.link
        return cls(*identity, level, time, image, kept, reading.figures, boot_id)

    @property
    def verdict(self) -> str:
        return gravest(finding.verdict for finding in self.findings)

    def covers(self, level: str) -> bool:
        return LEVELS.index(self.level) >= LEVELS.index(level)

    def replaces(self, earlier: Entry | None) -> bool:
        """A lighter test neither clears what a heavier one found nor takes the place of its pass."""
        if earlier is None or self.covers(earlier.level):
            return True
        return VERDICTS.index(self.verdict) > VERDICTS.index(earlier.verdict)

    def is_of(self, card: Card) -> bool:
        """The GPUs of one board share its serial number, so the UUID must agree too."""
        known = [(own, its) for own, its in ((self.serial, card.serial), (self.uuid, card.uuid)) if own and its]
        return bool(known) and all(own == its for own, its in known)

    def summary(self) -> dict[str, Any]:
        result = "passed" if self.verdict == HEALTHY else self.verdict
        shown = ("level", "time", "figures", "image", "boot_id")
        return {"result": result, **{key: getattr(self, key) for key in shown}}


def _read_entry(stored: Any) -> Entry | None:
    try:
        findings = tuple(Finding(**finding) for finding in stored["findings"])
        figures = {name: float(value) for name, value in stored["figures"].items()}
        entry = Entry(**{**stored, "findings": findings, "figures": figures})
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    is_known = all(finding.verdict in VERDICTS and finding.action in ACTIONS for finding in findings)
    return entry if is_known and entry.level in LEVELS else None


def read_record(node: Object) -> list[Entry]:
    """An entry that is damaged counts as no test."""
    try:
        stored = json.loads(annotations_of(node).get(LOAD_TEST_ANNOTATION, "{}"))
        return list(filter(None, map(_read_entry, stored["cards"]))) if stored["format"] == FORMAT else []
    except (KeyError, TypeError, ValueError):
        return []


def entry_for(card: Card, cards: Sequence[Card], entries: Iterable[Entry]) -> Entry | None:
    """`cards` are all of its node. Virtual functions can share one identity, and then the address tells them apart."""
    own = (entry for entry in entries if entry.is_of(card))
    return next((entry for entry in own if entry.address == card.address or sum(map(entry.is_of, cards)) == 1), None)


def record_patch(node: Object, cards: Sequence[Card], tested: Sequence[Entry]) -> Object:
    """A bad card keeps its entry while it is away, since it may be back after a reboot."""
    stored = read_record(node)
    entries = [entry for entry in stored if entry.findings and not any(map(entry.is_of, cards))]
    for card in cards:
        earlier, new = entry_for(card, cards, stored), entry_for(card, cards, tested)
        entries += filter(None, [new if new and new.replaces(earlier) else earlier])
    if entries == stored:
        return {}
    text = json.dumps({"format": FORMAT, "cards": list(map(asdict, entries))}, sort_keys=True)
    return {"metadata": {"annotations": {LOAD_TEST_ANNOTATION: text}}}
