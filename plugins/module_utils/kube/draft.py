"""The cluster as a run would leave it, for `render`: reads come from the API, and writes stay in a file.

So each stage decides with the code of a run, and sees what the stages before it would have written.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..errors import GpuFleetError
from .client import ApiError, Cluster
from .connection import Connection
from .declared import applied_part, declared_part, with_settings
from .kinds import Kind, Object
from .merging import patched
from .objects import FORESEEN_TIME, MANAGED_BY, full_name, is_ours, labels_of, name_of
from .overlays import without_overlay
from .ownership import RENDERED, gitops_owner, is_rendered, without_owner
from .selectors import selected

DRAFT_FILE_VARIABLE = "GPUFLEET_DRAFT_FILE"


@dataclass
class Entry:
    """One object that a stage has written or wants to stay."""

    kind: Kind
    # As it is in the cluster, and as the later stages see it. None where it does not exist.
    live: Object | None
    item: Object | None
    # What its manifest says. None for an object that is somebody else's, or is to go.
    declared: Object | None
    # What has been applied from a manifest so far.
    applied: Object


def may_be_manifest(kind: Kind, item: Object) -> bool:
    """One of ours that a GitOps tool has from another source is that source's."""
    return is_ours(item) and (is_rendered(kind, item) or not gitops_owner(item))


def _key(kind: Kind, name: str, namespace: str | None) -> str:
    return kind.path(name, namespace)


def _key_of(kind: Kind, item: Object) -> str:
    return _key(kind, name_of(item), item["metadata"].get("namespace"))


def _seen(kind: Kind, live: Object) -> Object:
    """What came from the tree may be changed through the tree, whoever applies that and with whatever overlay."""
    if not is_rendered(kind, live):
        return live
    if not is_ours(live):
        [(label, value)] = MANAGED_BY.items()
        raise GpuFleetError(
            f"{kind.name} {full_name(live)} came from the rendered tree, and has lost the label {label}={value}. It "
            "would drop out of the tree, and be pruned. Give the label back, also in an overlay that replaces it. "
            f"If the object has another source now, take its annotation {RENDERED} off."
        )
    return without_owner(without_overlay(kind, live))


class DraftCluster(Cluster):
    is_draft = True

    def __init__(self, connection: Connection, stored: Object) -> None:
        super().__init__(connection)
        self.entries = {
            key: Entry(**{**entry, "kind": Kind(**entry["kind"])}) for key, entry in stored.get("entries", {}).items()
        }
        self.left: list[str] = stored.get("left", [])

    def as_data(self) -> Object:
        return {"entries": {key: asdict(entry) for key, entry in self.entries.items()}, "left": self.left}

    def _send(self, method: str, path: str, body: Object | None, query: Object | None, stream: bool = False) -> Any:
        if method != "GET":
            raise GpuFleetError(f"render only reads the cluster, and a stage has asked for {method} {path}.")
        return super()._send(method, path, body, query, stream)

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        if entry := self.entries.get(_key(kind, name, namespace)):
            return entry.item
        live = super().get(kind, name, namespace)
        return live and _seen(kind, live)

    def serves(self, kind: Kind) -> bool:
        return any(entry.kind == kind for entry in self.entries.values()) or super().serves(kind)

    def pages(
        self, kind: Kind, namespace: str | None = None, whole: bool = False, **selectors: str | None
    ) -> Iterator[Object]:
        version, listed = "", set[str]()
        for page in super().pages(kind, namespace, whole, **selectors):
            found = {_key_of(kind, item): item for item in page.get("items") or ()}
            items = (self.entries[key].item if key in self.entries else _seen(kind, found[key]) for key in found)
            version = page["metadata"].get("resourceVersion", "")
            listed.update(found)
            yield {**page, "items": list(filter(None, items))}
        new = [
            entry.item
            for key, entry in self.entries.items()
            if entry.kind == kind and entry.item and not entry.live and key not in listed
            if namespace in (None, entry.item["metadata"].get("namespace"))
        ]
        if new := selected(new, selectors):
            yield {"metadata": {"resourceVersion": version}, "items": new}

    def _entry(self, kind: Kind, item: Object) -> Entry | None:
        key = _key_of(kind, item)
        if key not in self.entries and (live := super().get(kind, name_of(item), item["metadata"].get("namespace"))):
            declared = declared_part(without_overlay(kind, live)) if may_be_manifest(kind, live) else None
            self.entries[key] = Entry(kind, live, _seen(kind, live), declared, applied_part(live) if declared else {})
        return self.entries.get(key)

    def _existing(self, kind: Kind, item: Object) -> tuple[Entry, Object]:
        entry = self._entry(kind, item)
        if not (entry and entry.item):
            raise ApiError(f"There is no {kind.name} {full_name(item)}.", 404)
        return entry, entry.item

    def create(self, kind: Kind, item: Object, dry_run: bool = False) -> Object:
        entry = self._entry(kind, item) or Entry(kind, None, None, None, {})
        if entry.item:
            raise ApiError(f"{kind.name} {full_name(item)} exists.", 409, reason="AlreadyExists")
        made = dict(patched(item, {"metadata": {"creationTimestamp": FORESEEN_TIME, "resourceVersion": "0"}}))
        if not dry_run:
            entry.item, entry.declared = made, made if is_ours(item) else None
            self.entries[_key_of(kind, item)] = entry
        return made

    def replace(self, kind: Kind, item: Object) -> Object:
        entry, _before = self._existing(kind, item)
        entry.item, entry.declared = item, entry.declared and {**item, "metadata": entry.declared["metadata"]}
        self.keep(kind, item, {"metadata": {"labels": labels_of(item)}})
        return item

    def patch(self, kind: Kind, item: Object, changes: Object, subresource: str = "", dry_run: bool = False) -> Object:
        entry, before = self._existing(kind, item)
        after = dict(patched(before, changes))
        if not dry_run:
            entry.item, entry.declared = after, entry.declared and patched(entry.declared, changes)
        return after

    def delete(self, kind: Kind, item: Object) -> None:
        if entry := self._entry(kind, item):
            entry.item = entry.declared = None

    def keep(self, kind: Kind, item: Object, settings: Object | None = None) -> None:
        entry = self._entry(kind, item) if is_ours(item) else None
        if entry and entry.declared and settings:
            entry.declared = with_settings(entry.declared, entry.item, settings)

    def leave(self, step: str) -> None:
        self.left += [] if step in self.left else [step]


@contextlib.contextmanager
def cluster_or_draft(connection: Connection) -> Iterator[Cluster]:
    """The action plugin `_module` names a draft's file to the modules that `render` calls."""
    if not (name := os.environ.get(DRAFT_FILE_VARIABLE)):
        yield Cluster(connection)
        return
    try:
        draft = DraftCluster(connection, json.loads(Path(name).read_text("utf-8")))
    except (OSError, ValueError) as error:
        raise GpuFleetError(f"render's modules must run on the controller, where its draft is: {error}.") from None
    yield draft
    Path(name).write_text(json.dumps(draft.as_data()), "utf-8")
