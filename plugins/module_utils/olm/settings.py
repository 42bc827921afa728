"""Merging settings into an operator's custom resource, and holding them against its schema."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from typing import Any

from ..kube.kinds import Object


def _identity(list_name: str) -> tuple[str, ...] | None:
    """The keys that tell the entries of a shared list apart."""
    if list_name.lower().endswith("tolerations"):
        return ("key", "effect")
    return ("name",) if list_name == "env" or list_name.endswith("Envs") else None


def merge(live: Any, wanted: Any, name: str = "") -> Any:
    """Maps merge deeply and null removes a key. `env` and tolerations merge by key; other lists are replaced."""
    if isinstance(wanted, dict):
        live = live if isinstance(live, dict) else {}
        merged = {**live, **{key: merge(live.get(key), value, key) for key, value in wanted.items()}}
        return {key: value for key, value in merged.items() if value is not None}
    keys = _identity(name)
    if keys and isinstance(live, list) and isinstance(wanted, list) and all(isinstance(e, dict) for e in wanted):
        return list({tuple(str(entry.get(key)) for key in keys): entry for entry in [*live, *wanted]}.values())
    return wanted


def merge_patch(before: Any, after: Any) -> Any:
    """The JSON merge patch that turns one into the other."""
    if not isinstance(before, dict) or not isinstance(after, dict):
        return after
    changed = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    return {key: merge_patch(before.get(key), after.get(key)) for key in changed}


def _schema_of(key: str, schema: Object) -> Object | None:
    """None for a key that the API server would drop."""
    if key in schema.get("properties", {}):
        return dict(schema["properties"][key])
    extra = schema.get("additionalProperties")
    if isinstance(extra, dict):
        return extra
    return {"x-kubernetes-preserve-unknown-fields": True} if extra or _is_open(schema) else None


def _is_open(schema: Object) -> bool:
    return bool(schema.get("x-kubernetes-preserve-unknown-fields"))


def spec_schema(version: Object) -> Object:
    return _schema_of("spec", version["schema"]["openAPIV3Schema"]) or {}


def unknown_keys(value: Any, schema: Object, path: str = "spec") -> Iterator[str]:
    if isinstance(value, list):
        for index, entry in enumerate(value):
            yield from unknown_keys(entry, schema.get("items", schema), f"{path}[{index}]")
    for key, entry in value.items() if isinstance(value, dict) else ():
        if (inner := _schema_of(key, schema)) is not None:
            yield from unknown_keys(entry, inner, f"{path}.{key}")
        else:
            similar = difflib.get_close_matches(key, schema.get("properties", {}), 1)
            yield f"{path}.{key}" + (f" (did you mean {similar[0]}?)" if similar else "")


def without_unknown_keys(value: Any, schema: Object) -> Any:
    """Operators' own examples lag behind their CRDs, and a strict write would refuse them."""
    if isinstance(value, list):
        return [without_unknown_keys(entry, schema.get("items", schema)) for entry in value]
    if not isinstance(value, dict):
        return value
    schemas = {key: _schema_of(key, schema) for key in value}
    return {key: without_unknown_keys(value[key], inner) for key, inner in schemas.items() if inner is not None}
