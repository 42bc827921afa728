"""A rule is a function that yields what is wrong, with its place in the chain and its remedy."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Callable, NamedTuple

from ...kube.kinds import Object
from ...kube.objects import full_name, name_of
from .snapshot import Scene

LINKS = ("join", "machine-config", "operators", "labels", "scheduling", "driver", "runtime", "allocatable", "tenancy")
ERROR, WARNING = "error", "warning"


class Sign(NamedTuple):
    """`node` is None for what concerns every node or, with a `vendor`, every node that has such cards."""

    object: str
    evidence: str
    node: str | None = None
    vendor: str | None = None

    @classmethod
    def on(cls, node: Object, evidence: str) -> Sign:
        """One that shows on a Node, and concerns that node alone."""
        return cls(f"Node {name_of(node)}", evidence, name_of(node))


Look = Callable[[Scene], Iterable[Sign]]


@dataclass(frozen=True)
class Rule:
    """A `vague` rule knows no cause, so it speaks only for a node on which no other has found an error."""

    id: str
    link: str
    remedy: str
    look: Look
    severity: str = ERROR
    vague: bool = False


def rule(link: str, remedy: str, severity: str = ERROR, vague: bool = False) -> Callable[[Look], Rule]:
    return lambda look: Rule(look.__name__.replace("_", "-"), link, remedy, look, severity, vague)


def saying(name: str, link: str, pattern: str, remedy: str) -> Rule:
    """For a cause that a troubled pod of the GPU stack names in its status or its log."""
    expression = re.compile(pattern, re.IGNORECASE)

    def look(scene: Scene) -> Iterator[Sign]:
        for pod in scene.troubled_pods:
            if line := next((line for line in scene.words_of(pod) if expression.search(line)), None):
                yield Sign(f"Pod {full_name(pod)}", line.strip(), pod["spec"].get("nodeName"))

    return Rule(name, link, remedy, look)
