"""A rule is a function that yields symptoms, with its link in the chain from joining to tenancy, and a remedy."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Callable, NamedTuple

from ...kube.kinds import Object
from ...kube.objects import full_name, name_of
from .snapshot import Snapshot

LINKS = ("join", "machine-config", "operators", "labels", "scheduling", "driver", "runtime", "allocatable", "tenancy")
ERROR, WARNING = "error", "warning"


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


Detector = Callable[[Snapshot], Iterable[Symptom]]


@dataclass(frozen=True)
class Rule:
    """A fallback rule names no cause, so it is reported only for a node on which no other rule found an error."""

    id: str
    link: str
    remedy: str
    detect: Detector
    severity: str = ERROR
    is_fallback: bool = False


def rule(link: str, remedy: str, severity: str = ERROR, is_fallback: bool = False) -> Callable[[Detector], Rule]:
    return lambda detect: Rule(detect.__name__.replace("_", "-"), link, remedy, detect, severity, is_fallback)


def log_rule(name: str, link: str, pattern: str, remedy: str) -> Rule:
    """A rule that matches the status or the log of a failing pod of the GPU stack."""
    expression = re.compile(pattern, re.IGNORECASE)

    def detect(snapshot: Snapshot) -> Iterator[Symptom]:
        for pod in snapshot.failing_pods:
            if line := next((line for line in snapshot.messages_of(pod) if expression.search(line)), None):
                yield Symptom(f"Pod {full_name(pod)}", line.strip(), pod["spec"].get("nodeName"))

    return Rule(name, link, remedy, detect)
