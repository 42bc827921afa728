"""Label selectors and node selectors, as the API server and the scheduler read them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .kinds import Object
from .objects import dig, labels_of

# Stands for `matchFields` among a node's labels. No real label has a colon.
NODE_NAME = "field:metadata.name"
# A field selector for the pods that hold resources, or are waiting to.
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator == "In":
            return value in self.values
        if self.operator == "NotIn":
            return value not in self.values
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        try:
            difference = int(value or "") - int(min(self.values))
        except ValueError:
            return False
        return (self.operator == "Gt" and difference > 0) or (self.operator == "Lt" and difference < 0)


class Selector(NamedTuple):
    """Matches the labels for which every requirement holds."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.holds(labels) for requirement in self.requirements)

    def narrowed(self, more: Iterable[Requirement]) -> Selector:
        return Selector((*self.requirements, *more))

    @property
    def anchors(self) -> list[Requirement]:
        """The requirements that an index of labels can answer."""
        return [requirement for requirement in self.requirements if requirement.operator == "In"]


NOTHING = Selector((Requirement("", "In"),))


def _expressions(rules: Iterable[Object] | None, key: str = "") -> list[Requirement]:
    return [Requirement(key or r["key"], r["operator"], frozenset(r.get("values") or ())) for r in rules or ()]


def exact_labels(labels: Mapping[str, str] | None) -> Selector:
    return Selector(tuple(Requirement(key, "In", frozenset([value])) for key, value in (labels or {}).items()))


def label_selector(selector: Object | None) -> Selector:
    """A null selector matches nothing, and an empty one everything."""
    if selector is None:
        return NOTHING
    return exact_labels(selector.get("matchLabels")).narrowed(_expressions(selector.get("matchExpressions")))


def _term(text: str) -> Requirement:
    key, equals, value = text.strip().partition("=")
    if equals:
        return Requirement(key.removesuffix("!"), "NotIn" if key.endswith("!") else "In", frozenset([value]))
    return Requirement(key.removeprefix("!"), "DoesNotExist" if key.startswith("!") else "Exists")


def selected(items: Iterable[Object], query: Mapping[str, str | None]) -> list[Object]:
    """By a list's `labelSelector` and `fieldSelector`, in the forms `key`, `!key`, `key=value` and `key!=value`."""
    by_label, by_field = (
        Selector(tuple(_term(text) for text in (query.get(name) or "").split(",") if text))
        for name in ("labelSelector", "fieldSelector")
    )

    def fields_of(item: Object) -> dict[str, str]:
        return {rule.key: str(dig(item, *rule.key.split("."), default="")) for rule in by_field.requirements}

    return [item for item in items if by_label.matches(labels_of(item)) and by_field.matches(fields_of(item))]


def node_selector_terms(selector: Object) -> tuple[Selector, ...]:
    """Alternatives, of which a node must match one. An empty term matches no node."""
    terms = (
        (*_expressions(term.get("matchExpressions")), *_expressions(term.get("matchFields"), NODE_NAME))
        for term in selector.get("nodeSelectorTerms") or ()
    )
    return tuple(Selector(term) if term else NOTHING for term in terms)
