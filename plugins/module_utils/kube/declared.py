"""What has been declared of a live object, without what the API server, controllers and people have added."""

from __future__ import annotations

import json
from typing import Any

from .client import FIELD_MANAGER, contains
from .kinds import Object
from .merging import patched
from .objects import annotations_of, dig, is_ours

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Controllers use server-side apply too, for fields of their own.
_APPLIERS = ("argocd", "kubectl", "oc", "kustomize-controller")


def _managed(value: Any, fields: Object) -> Any:
    """The part of a value that an entry of `managedFields` names. A list counts as a whole."""
    if not isinstance(value, dict) or not fields:
        return value
    return {key: _managed(value[key], fields[f"f:{key}"]) for key in value if f"f:{key}" in fields}


def _written_by(live: Object, operation: str, managers: tuple[str, ...]) -> Object:
    found: Object = {}
    for entry in dig(live, "metadata", "managedFields", default=()):
        manager = entry.get("manager", "")
        is_meant = manager in managers or manager.partition("-")[0] in managers
        if is_meant and entry.get("operation") == operation and entry.get("fieldsV1"):
            found = patched(found, _managed(live, entry["fieldsV1"]))
    return found


def _still_there(applied: Any, live: Any) -> Any:
    """The API server omits empty values, so only another one that is missing has been taken out."""
    if not (isinstance(applied, dict) and isinstance(live, dict)):
        return applied
    return {key: _still_there(value, live.get(key)) for key, value in applied.items() if key in live or not value}


def last_applied(live: Object) -> Object | None:
    """The manifest of the last client-side apply."""
    try:
        return dict(json.loads(annotations_of(live)[LAST_APPLIED]))
    except (KeyError, ValueError, TypeError):
        return None


def applied_by_server(live: Object) -> Object:
    return _written_by(live, "Apply", _APPLIERS)


def written_by_runs(live: Object) -> Object:
    return _written_by(live, "Update", (FIELD_MANAGER,))


def applied_part(live: Object) -> Object:
    """What `oc apply` or a GitOps tool has set, and would take out again if its next manifest lacked it."""
    manifest = last_applied(live)
    return applied_by_server(live) if manifest is None else dict(_still_there(manifest, live))


def declared_part(live: Object) -> Object:
    """What has been applied, and what a run has written. All the settings of an object that was never applied."""
    applied = applied_part(live)
    declared = {"metadata": {}, **patched(applied, written_by_runs(live))}
    # As after a restore from a backup, where nothing tells who wrote what.
    if not is_ours(declared):
        return dict(live)
    return declared if applied else {**live, "metadata": declared["metadata"]}


def with_settings(declared: Any, live: Any, settings: Any) -> Any:
    """Declares the fields that `settings` name, with their live values, also where nothing had to be written."""
    if not (isinstance(settings, dict) and isinstance(live, dict)):
        # A list in the manifest need not gain the defaults that the server has put into its entries.
        return declared if isinstance(declared, list) and contains(live, declared) else live
    known = declared if isinstance(declared, dict) else {}
    named = {key: with_settings(known.get(key), live.get(key), value) for key, value in settings.items()}
    return {key: value for key, value in {**known, **named}.items() if value is not None}
