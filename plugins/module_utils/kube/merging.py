"""Merging settings into an operator's custom resource, and holding them against its schema."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator
from typing import Any

from .kinds import Object

# Marks for an entry of a list that merges by key: take out those that have its fields, or add it beside its namesakes.
DELETE, APPEND = {"$patch": "delete"}, {"$patch": "append"}
_TYPES: dict[str, type] = {"object": dict, "array": list, "string": str, "boolean": bool, "integer": int}


def _identity(list_name: str) -> tuple[str, ...] | None:
    """The keys that tell the entries of a shared list apart."""
    if list_name.lower().endswith("tolerations"):
        return ("key", "effect")
    return ("name",) if list_name == "env" or list_name.endswith("Envs") else None


def _by_identity(entries: list[Object], keys: tuple[str, ...]) -> dict[str, list[Object]]:
    """Tolerations may share a key and differ in their values."""
    groups: dict[str, list[Object]] = {}
    for entry in entries:
        groups.setdefault(":".join(str(entry.get(key, "")) for key in keys), []).append(entry)
    return groups


def _merge_entries(live: list[Object], wanted: list[Object], keys: tuple[str, ...]) -> list[Object]:
    groups = _by_identity([entry for entry in wanted if "$patch" not in entry], keys)
    merged, placed = [], set()
    for entry in [*live, *(group[0] for group in groups.values())]:
        [identity] = _by_identity([entry], keys)
        merged += [entry] if identity not in groups else [] if identity in placed else groups[identity]
        placed.add(identity)
    for marked in (entry for entry in wanted if "$patch" in entry):
        fields = {key: value for key, value in marked.items() if key != "$patch"}
        if marked["$patch"] == DELETE["$patch"]:
            merged = [entry for entry in merged if not fields.items() <= entry.items()]
        elif fields not in merged:
            merged.append(fields)
    return merged


def merge(live: Any, wanted: Any, name: str = "") -> Any:
    """Maps merge deeply and null removes a key. `env` and tolerations merge by key; other lists are replaced."""
    if isinstance(wanted, dict):
        live = live if isinstance(live, dict) else {}
        merged = {**live, **{key: merge(live.get(key), value, key) for key, value in wanted.items()}}
        return {key: value for key, value in merged.items() if value is not None}
    keys = _identity(name)
    live = live if isinstance(live, list) else None
    if keys and isinstance(wanted, list) and all(isinstance(entry, dict) for entry in [*(live or ()), *wanted]):
        kept = _merge_entries(live or [], wanted, keys)
        return kept if kept or not wanted or live == [] else None
    return wanted


def overlay(under: Any, over: Any, name: str = "") -> Any:
    """Two sets of settings as one: like `merge`, but a null stays, to remove its key later."""
    if isinstance(under, dict) and isinstance(over, dict):
        return {**under, **{key: overlay(under.get(key), value, key) for key, value in over.items()}}
    return over if isinstance(over, dict) else merge(under, over, name)


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that a merge takes or leaves as a whole, with its path, such as `toolkit.env[NAME]`."""
    keys = _identity(path.rpartition(".")[2])
    if isinstance(value, dict):
        for key, entry in value.items():
            yield from leaves(entry, f"{path}.{key}" if path else key)
    elif keys and isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
        for identity, group in _by_identity(value, keys).items():
            yield f"{path}[{identity}]", group if group[1:] else group[0]
    else:
        yield path, value


def merge_patch(before: Any, after: Any) -> Any:
    """The JSON merge patch that turns one into the other."""
    if not isinstance(before, dict) or not isinstance(after, dict):
        return after
    changed = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    return {key: merge_patch(before.get(key), after.get(key)) for key in changed}


def patched(before: Any, patch: Any) -> Any:
    """After a JSON merge patch, as the API server applies it."""
    if not isinstance(patch, dict):
        return patch
    before = before if isinstance(before, dict) else {}
    after = {**before, **{key: patched(before.get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in after.items() if value is not None}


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


def mistyped(value: Any, schema: Object, path: str = "spec") -> Iterator[str]:
    """What the API server would refuse for its type or its value."""
    expected = _TYPES.get(schema.get("type", ""))
    if value is None:
        return
    if expected and (not isinstance(value, expected) or (expected is int and isinstance(value, bool))):
        yield f"{path} is of type {schema['type']}, not {json.dumps(value)[:100]}"
    elif "enum" in schema and value not in schema["enum"]:
        yield f"{path} is one of {', '.join(map(str, schema['enum']))}, not {json.dumps(value)[:100]}"
    elif isinstance(value, list):
        for index, entry in enumerate(value):
            yield from mistyped(entry, schema.get("items", {}), f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield from mistyped(entry, _schema_of(key, schema) or {}, f"{path}.{key}")


def without_unknown_keys(value: Any, schema: Object) -> Any:
    """Operators' own examples lag behind their CRDs, and a strict write would refuse them."""
    if isinstance(value, list):
        return [without_unknown_keys(entry, schema.get("items", schema)) for entry in value]
    if not isinstance(value, dict):
        return value
    schemas = {key: _schema_of(key, schema) for key in value}
    return {key: without_unknown_keys(value[key], inner) for key, inner in schemas.items() if inner is not None}
