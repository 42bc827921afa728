"""A rule is a function that yields symptoms, with its link in the chain from joining to tenancy, and a remedy."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple, Union

from ...kube.kinds import Object
from ...kube.objects import name_of
from .snapshot import Snapshot

LINKS = ("join", "machine-config", "operators", "labels", "scheduling", "driver", "runtime", "allocatable", "tenancy")
ERROR, WARNING = "error", "warning"
# The cause is recognised; the first thing that broke is found and quoted; only an effect is seen.
KNOWN, SUSPECTED, UNKNOWN = "known", "suspected", "unknown"


class Symptom(NamedTuple):
    """`node` is None if it concerns every node or, with a `vendor`, every node with that vendor's cards."""

    object: str
    evidence: str
    node: str | None = None
    vendor: str | None = None

    @classmethod
    def on(cls, node: Object, evidence: str) -> Symptom:
        """A symptom of one node."""
        return cls(f"Node {name_of(node)}", evidence, name_of(node))


class Finding(NamedTuple):
    """What a detector yields to report under another rule than its own. `is_quote`: it has a pod's own words."""

    rule: Rule
    symptom: Symptom
    is_quote: bool = False


Detector = Callable[[Snapshot], Iterable[Union[Symptom, Finding]]]


@dataclass(frozen=True)
class Rule:
    id: str
    link: str
    remedy: str
    detect: Detector = lambda _snapshot: ()
    severity: str = ERROR
    certainty: str = KNOWN
    # Something earlier causes it, and an install passes through it. So it ranks last, and is no error meanwhile.
    is_effect: bool = False
    # An effect that is reported only for a node on which no other rule found an error.
    is_fallback: bool = False
    # It makes no running pod fail, so a pod that fails with an error of its own ranks before it.
    is_indirect: bool = False
    # It cannot heal by itself, so it ends a wait.
    is_final: bool = False
    # For a rule that names the cause of a pod's failure: what a line of its status, events or log says.
    pattern: re.Pattern[str] | None = None
    # Any line that matches this shows that the same words have another cause here.
    unless: re.Pattern[str] | None = None


def rule(
    link: str, remedy: str, severity: str = ERROR, is_fallback: bool = False, **traits: Any
) -> Callable[[Detector], Rule]:
    """The function's name becomes the id. `traits` are the other fields of Rule."""
    if is_fallback or traits.get("is_effect"):
        traits = {"certainty": UNKNOWN, **traits, "is_effect": True, "is_fallback": is_fallback}
    return lambda detect: Rule(detect.__name__.replace("_", "-"), link, remedy, detect, severity, **traits)


def log_rule(name: str, pattern: str, remedy: str, unless: str = "", **traits: Any) -> Rule:
    """A known error. Its finding takes the link of the pod that reports it."""
    other_cause = re.compile(unless, re.IGNORECASE) if unless else None
    return Rule(name, "driver", remedy, pattern=re.compile(pattern, re.IGNORECASE), unless=other_cause, **traits)
