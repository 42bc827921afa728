"""The cordon, and the note on the Node that lets any later run undo it. Each change is one write."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Callable

from ..kube.client import FIELD_MANAGER, Cluster
from ..kube.kinds import NODE, Object
from ..kube.objects import annotations_of, dig, is_cordoned, name_of
from . import repair_record
from .repair_record import RepairRecord

ANNOTATION = "gpufleet.openshift/drain"
REMOVAL, REPAIR = "removal", "repair"


@dataclass(frozen=True)
class Note:
    """`boot_id` is the one that the node had when it was last found empty."""

    purpose: str
    was_cordoned: bool
    drained: bool = False
    boot_id: str = ""


def boot_id(node: Object) -> str:
    return str(dig(node, "status", "nodeInfo", "bootID", default=""))


def _cordoned_by_another(node: Object) -> bool:
    entries = dig(node, "metadata", "managedFields", default=())
    managers = {e.get("manager") for e in entries if "f:unschedulable" in dig(e, "fieldsV1", "f:spec", default=())}
    return bool(managers) and FIELD_MANAGER not in managers


def note_of(node: Object) -> Note | None:
    """None also if someone has uncordoned the node since. If they cordoned it again, that cordon is theirs."""
    try:
        note = Note(**json.loads(annotations_of(node)[ANNOTATION]))
    except (KeyError, ValueError, TypeError):
        return None
    if not is_cordoned(node):
        return None
    return replace(note, was_cordoned=True) if _cordoned_by_another(node) else note


def _write(
    cluster: Cluster,
    node: Object,
    decide: Callable[[Object], tuple[bool, Note | None]],
    further_annotations: Mapping[str, str | None] | None = None,
) -> bool:
    """Whether it changed the Node. `decide` gives the cordon and the note for the Node as it is at that moment."""

    def patch_for(live: Object) -> Object:
        cordoned, note = decide(live)
        wanted = {ANNOTATION: note and json.dumps(asdict(note)), **(further_annotations or {})}
        if cordoned == is_cordoned(live) and all(annotations_of(live).get(key) == wanted[key] for key in wanted):
            return {}
        return {"metadata": {"annotations": wanted}, "spec": {"unschedulable": cordoned or None}}

    return cluster.update(NODE, name_of(node), None, patch_for)


def _own_note(node: Object, purpose: str) -> Note:
    return replace(note_of(node) or Note(purpose, is_cordoned(node)), purpose=purpose)


def cordon(cluster: Cluster, node: Object, purpose: str, repair: RepairRecord | None = None) -> bool:
    record = {repair_record.ANNOTATION: repair.as_text()} if repair else {}
    return _write(cluster, node, lambda now: (True, _own_note(now, purpose)), record)


def mark_drained(cluster: Cluster, node: Object, purpose: str) -> bool:
    def decide(now: Object) -> tuple[bool, Note]:
        return True, replace(_own_note(now, purpose), drained=True, boot_id=boot_id(now))

    return _write(cluster, node, decide)


def restore(cluster: Cluster, node: Object) -> bool:
    def decide(now: Object) -> tuple[bool, None]:
        note = note_of(now)
        return note.was_cordoned if note else is_cordoned(now), None

    return _write(cluster, node, decide, {repair_record.ANNOTATION: None})
