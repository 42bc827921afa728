"""Changes to cluster objects in the form that Ansible's `--diff` prints, without secrets."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

from .kinds import Kind, Object
from .objects import dig, full_name
from .redaction import Redactor


def _mark_hidden_changes(shown: Any, old: Any, new: Any) -> Any:
    """`shown` is `new` redacted. Without a mark, a secret that changes would look the same on both sides."""
    if isinstance(shown, dict):
        return {key: _mark_hidden_changes(value, dig(old, key), new[key]) for key, value in shown.items()}
    if isinstance(shown, list) and isinstance(old, list):
        entries = zip_longest(shown, old[: len(new)], new)
        return [entry if now in old else _mark_hidden_changes(entry, was, now) for entry, was, now in entries]
    return f"{shown} (changed)" if shown != new and old not in (None, new) else shown


def object_diff(kind: Kind, item: Object, before: Object | None, after: Object | None) -> Object:
    """`before` and `after` are the parts of `item` to show, or None on the side where it does not exist."""
    name, redactor = f"{kind.name} {full_name(item)}", Redactor()
    return {
        "before_header": name,
        "after_header": name,
        "before": "" if before is None else redactor.data(before),
        "after": "" if after is None else _mark_hidden_changes(redactor.data(after), before, after),
    }


def creation_diff(kind: Kind, item: Object) -> Object:
    return object_diff(kind, item, None, item)


def deletion_diff(kind: Kind, item: Object) -> Object:
    """Only its name, since the spec of a ClusterServiceVersion alone has thousands of lines."""
    return object_diff(kind, item, kind.new(item["metadata"]["name"], item["metadata"].get("namespace")), None)


def step_diff(description: str) -> Object:
    """For a step that has no object to show."""
    return {"prepared": f"{description}\n"}
