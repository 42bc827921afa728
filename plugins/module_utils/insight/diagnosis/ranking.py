"""Puts the cause before its effects, and leaves out the effects that say nothing more."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...kube.log_errors import shortened
from .progress import install_in_progress
from .rule import ERROR, KNOWN, LINKS, SUSPECTED, UNKNOWN, Finding, Symptom
from .snapshot import Snapshot

# The tiers of findings, each of which is in the order of the chain.
CAUSE, INDIRECT, EFFECT, UNRELATED = range(4)
MAX_ADDITION = 700


def concerns(snapshot: Snapshot, symptom: Symptom, name: str | None) -> bool:
    if symptom.node:
        return symptom.node == name
    return symptom.vendor in (None, snapshot.stack.vendors.get(name or "", symptom.vendor))


def _overlap(snapshot: Snapshot, one: Finding, other: Finding) -> bool:
    """Whether the two are about a common node."""
    if node := one.symptom.node or other.symptom.node:
        return concerns(snapshot, one.symptom, node) and concerns(snapshot, other.symptom, node)
    return None in (one.symptom.vendor, other.symptom.vendor) or one.symptom.vendor == other.symptom.vendor


def _link(finding: Finding) -> int:
    return LINKS.index(finding.rule.link)


def _is_progress(finding: Finding) -> bool:
    return finding.rule.id == install_in_progress.id


def _adding(finding: Finding, other: Finding, lead: str) -> Finding:
    if other.symptom.evidence in finding.symptom.evidence:
        return finding
    more = f"{lead} {other.symptom.object}: {shortened(other.symptom.evidence, MAX_ADDITION)}"
    return finding._replace(symptom=finding.symptom._replace(evidence=f"{finding.symptom.evidence}. {more}"))


def _explains(cause: Finding, effect: Finding) -> bool:
    # A cluster-wide error does not explain a missing Node, and another node's drain explains no symptom.
    is_near = bool(cause.symptom.node) or (effect.rule.link != "join" and cause.rule.link != "machine-config")
    is_weaker = cause.rule.is_fallback and effect.rule.severity == ERROR and _link(cause) >= _link(effect)
    return is_near and not is_weaker and not (cause.rule.is_indirect and effect.rule.certainty != UNKNOWN)


def _holds_up(error: Finding, sign: Finding) -> bool:
    """A resource is not being rolled out while its operator is broken, but a pod may be starting all the same."""
    return _link(error) == _link(sign) or (error.rule.link in ("operators", "labels") and not _is_pod(sign))


def _is_pod(finding: Finding) -> bool:
    return finding.symptom.object.startswith("Pod")


def _with_progress(snapshot: Snapshot, found: Sequence[Finding]) -> Iterator[Finding]:
    """While an install is under way its effects are no errors. One warning for each node has their evidence."""
    signs = sorted(filter(_is_progress, found), key=lambda own: (not _is_pod(own), _link(own)))
    rest: list[Finding] = []
    excused: list[Finding] = []
    for finding in (own for own in found if not _is_progress(own)):
        is_early = any(_link(sign) <= _link(finding) and _overlap(snapshot, sign, finding) for sign in signs)
        (excused if is_early and finding.rule.is_effect and not finding.is_quote else rest).append(finding)
    yield from rest
    shown: list[Finding] = []
    for sign in signs:
        errors = (own for own in rest if own.rule.severity == ERROR)
        causes = (own for own in errors if not own.rule.is_indirect or _holds_up(own, sign))
        if not any(_overlap(snapshot, sign, own) for own in (*causes, *shown)):
            shown.append(sign)
            others = [own for own in (*signs, *excused) if own is not sign and own.rule.certainty != UNKNOWN]
            for other in [own for own in others if _overlap(snapshot, sign, own)][:2]:
                sign = _adding(sign, other, "Meanwhile,")
            yield sign


def ranked(snapshot: Snapshot, found: Sequence[Finding]) -> list[Finding]:
    found = list(_with_progress(snapshot, found))
    errors = [own for own in found if own.rule.severity == ERROR]
    quotes = [own for own in errors if own.is_quote and own.symptom.node]
    failures = [own for own in quotes if not (own.rule.is_effect or own.rule.is_indirect)]

    def is_explained(effect: Finding) -> bool:
        return any(own is not effect and _overlap(snapshot, own, effect) and _explains(own, effect) for own in errors)

    def tier(finding: Finding) -> int:
        if snapshot.names and not any(concerns(snapshot, finding.symptom, name) for name in snapshot.names):
            return UNRELATED
        if finding.rule.is_effect:
            return EFFECT
        is_beside = finding.rule.is_indirect and any(_overlap(snapshot, finding, own) for own in failures)
        return INDIRECT if is_beside else CAUSE

    def order(finding: Finding) -> tuple[int, ...]:
        rule, is_error = finding.rule, finding.rule.severity == ERROR
        # Among warnings, what is happening stands before what only could.
        is_advice = not (is_error or finding.is_quote) and rule.certainty == KNOWN
        # The chain has put its pods in order already.
        within_link = (True, False) if finding.is_quote else (False, rule.certainty == UNKNOWN)
        return not is_error, is_advice, tier(finding), _link(finding), rule.is_fallback, *within_link

    kept = sorted((own for own in found if not (own.rule.is_fallback and is_explained(own))), key=order)
    return list(_corroborated(snapshot, kept))


def _corroborated(snapshot: Snapshot, findings: Sequence[Finding]) -> Iterator[Finding]:
    """A first finding that is no operand's own error gets the words of the next that tells something."""
    errors = [own for own in findings if own.rule.severity == ERROR]
    led: set[str | None] = set()
    merged: list[Finding] = []
    for finding in (own for own in findings if own not in merged):
        rule, node = finding.rule, finding.symptom.node
        if (
            rule.severity == ERROR
            and node not in led
            and (not finding.is_quote or rule.is_indirect or rule.is_effect or rule.certainty == UNKNOWN)
        ):
            later = (own for own in errors if own is not finding and _overlap(snapshot, finding, own))
            telling = (own for own in later if own.is_quote or own.rule.certainty == SUSPECTED)
            for other in sorted(telling, key=lambda own: own.is_quote == finding.is_quote)[:1]:
                finding = _adding(finding, other, "Also,")
                is_same = (other.rule.id, other.rule.certainty, other.symptom.node) == (rule.id, KNOWN, node)
                merged += [other] if is_same else []
        led.add(node)
        yield finding
