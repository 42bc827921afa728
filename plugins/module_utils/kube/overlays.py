"""Tells a rendered manifest from what the user's Kustomize overlay has made of it.

Each manifest carries a copy of itself in an annotation, which no patch touches. What was applied and differs from that
copy is the overlay's. So the answer is in the cluster, and does not depend on the files of an earlier `render`.
"""

from __future__ import annotations

import json
from typing import Any

from ..errors import GpuFleetError
from .declared import LAST_APPLIED, applied_by_server, last_applied, written_by_runs
from .kinds import Kind, Object
from .merging import patched
from .objects import annotations_of, dig, full_name
from .ownership import is_rendered

BASE = "gpufleet.openshift/base"


def with_base(manifest: Object) -> Object:
    copy = json.dumps(manifest, sort_keys=True, separators=(",", ":"))
    return dict(patched(manifest, {"metadata": {"annotations": {BASE: copy}}}))


def _base_of(kind: Kind, live: Object) -> Object:
    try:
        return dict(json.loads(annotations_of(live)[BASE]))
    except (ValueError, TypeError):
        raise GpuFleetError(
            f"The annotation {BASE} of {kind.name} {full_name(live)} is damaged, so what an overlay has set is "
            "unknown. Take out any patch of that annotation, and apply the tree again."
        ) from None


def _undone(live: Any, applied: Any, base: Any, written: Any) -> Any:
    """`written` is the part of `live` that a run has set."""
    if applied == base:
        return live
    if isinstance(live, dict) and (isinstance(base, dict) or (base is None and written)):
        parts = {key: [dig(side, key) for side in (live, applied, base, written)] for key in {**live, **(base or {})}}
        return {key: value for key, sides in parts.items() if (value := _undone(*sides)) is not None}
    if written is None or live == applied:
        return base
    if isinstance(live, list) and isinstance(applied, list):
        own = [entry for entry in base or () if entry in live or entry not in applied]
        return own + [entry for entry in live if entry not in own and entry not in applied]
    return live


def without_overlay(kind: Kind, live: Object) -> Object:
    """The object as it would be had its manifest been applied as it was rendered."""
    # A copy under another name has the annotation too, which then describes the original.
    if BASE not in annotations_of(live) or not is_rendered(kind, live):
        return live
    base, applied = _base_of(kind, live), last_applied(live)
    # A server-side apply may leave the record of an earlier client-side one behind.
    if dig(applied, "metadata", "annotations", BASE) != annotations_of(live)[BASE]:
        applied = applied_by_server(live)
    undone = _undone(live, applied, base, written_by_runs(live))
    return dict(patched(undone, {"metadata": {"annotations": {BASE: None, LAST_APPLIED: json.dumps(base)}}}))
