"""The writes of the monitoring stage, and the plan that collects them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Callable, Union

from ...kube.client import Cluster
from ...kube.diffs import creation_diff, deletion_diff, object_diff
from ...kube.kinds import Kind, Object
from ...kube.merging import merge, merge_patch
from ...kube.objects import MANAGED_BY, annotations_of, dig, full_name, is_ours, name_of
from ...kube.ownership import gitops_owner
from ...kube.redaction import Redactor

OWN_NAME = "gpufleet-monitoring"
OWN_LABELS = {**MANAGED_BY, "app.kubernetes.io/component": "gpu-monitoring"}
OWN_SELECTOR = ",".join(map("=".join, OWN_LABELS.items()))
# On an object that is not ours: JSON with what it takes to undo our edit. It is written in the same request.
UNDO = "gpufleet.openshift/monitoring"


def own_object(kind: Kind, namespace: str, labels: dict[str, str] | None = None, **body: Any) -> Object:
    return kind.new(OWN_NAME, namespace, metadata={"labels": {**OWN_LABELS, **(labels or {})}}, **body)


def undo_of(item: Object) -> Object | None:
    try:
        record = json.loads(annotations_of(item)[UNDO])
    except (KeyError, ValueError):
        return None
    return record if isinstance(record, dict) else None


def with_undo(settings: Object, record: Object | None) -> Object:
    """None takes the record off."""
    annotations = {UNDO: None if record is None else json.dumps(record, sort_keys=True)}
    return {**settings, "metadata": {**settings.get("metadata", {}), "annotations": annotations}}


def _part(value: Any, patch: Any) -> Any:
    if not isinstance(value, dict) or not isinstance(patch, dict):
        return value
    return {key: _part(value[key], patch[key]) for key in patch if key in value}


@dataclass(frozen=True)
class Create:
    kind: Kind
    item: Object
    verb = "write"

    @property
    def diff(self) -> Object:
        return creation_diff(self.kind, self.item)

    def apply(self, cluster: Cluster) -> None:
        cluster.create_if_absent(self.kind, self.item)


@dataclass(frozen=True)
class Edit:
    """`settings_for` is asked again at the time of the write, so that nobody's edit in between is lost."""

    kind: Kind
    item: Object
    settings_for: Callable[[Object], Object]
    verb = "write"

    def patch_for(self, live: Object) -> Object:
        return dict(merge_patch(live, merge(live, self.settings_for(live))))

    @property
    def diff(self) -> Object:
        patch, after = self.patch_for(self.item), merge(self.item, self.settings_for(self.item))
        return object_diff(self.kind, self.item, _part(self.item, patch), _part(after, patch))

    def apply(self, cluster: Cluster) -> None:
        cluster.update(self.kind, name_of(self.item), dig(self.item, "metadata", "namespace"), self.patch_for)


@dataclass(frozen=True)
class Delete:
    kind: Kind
    item: Object
    verb = "delete"

    @property
    def diff(self) -> Object:
        return deletion_diff(self.kind, self.item)

    def apply(self, cluster: Cluster) -> None:
        cluster.delete(self.kind, self.item)


Write = Union[Create, Edit, Delete]


def title(kind: Kind, item: Object) -> str:
    return f"{kind.name} {full_name(item)}"


def in_words(write: Write) -> str:
    return f"{write.verb} {title(write.kind, write.item)}"


@dataclass
class Plan:
    """Each write of a chain depends on those before it. `own` has our live objects, by title."""

    own: dict[str, tuple[Kind, Object]] = field(default_factory=dict)
    chains: list[list[Write]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    patches: dict[str, Object] = field(default_factory=dict)
    _wanted: set[str] = field(default_factory=set)

    @property
    def writes(self) -> list[Write]:
        return [write for chain in self.chains for write in chain]

    def add(self, *chain: Write | None) -> None:
        self.chains.append([write for write in chain if write])

    def edit(self, kind: Kind, item: Object, settings_for: Callable[[Object], Object]) -> Edit | None:
        """None if nothing is to change, or if a GitOps tool owns the object, which is then only told."""
        edit = Edit(kind, item, settings_for)
        patch, owner = edit.patch_for(item), gitops_owner(item)
        if patch and owner:
            # What the owner's source has is the site's, and not for us to undo.
            annotations = dig(patch, "metadata", "annotations", default={})
            if annotations.get(UNDO):
                labels = dig(patch, "metadata", "labels")
                patch = merge(patch, {"metadata": None}) | ({"metadata": {"labels": labels}} if labels else {})
            shown = self.patches[title(kind, item)] = Redactor().data(patch)
            self.warnings.append(
                f"{owner} owns {title(kind, item)}, so it is left alone. "
                f"For the GPUs' monitoring, merge this into its source: {json.dumps(shown)}"
            )
        return edit if patch and not owner else None

    def keep(self, kind: Kind, item: Object) -> None:
        self._wanted.add(title(kind, item))

    def ensure(self, cluster: Cluster, kind: Kind, wanted: Object) -> Write | None:
        """For an object that is wholly ours."""
        self.keep(kind, wanted)
        known = self.own.get(title(kind, wanted))
        live = known[1] if known else cluster.get(kind, name_of(wanted), wanted["metadata"]["namespace"])
        if live is None:
            return Create(kind, wanted)
        if not is_ours(live):
            self.notes.append(f"{title(kind, live)} lacks the label {MANAGED_BY}, so it is yours and is left alone.")
            return None
        cluster.keep(kind, live)
        return self.edit(kind, live, lambda _live: {key: wanted[key] for key in wanted.keys() - {"kind", "apiVersion"}})

    def delete(self, kind: Kind, item: Object) -> Delete | None:
        self.keep(kind, item)
        if owner := gitops_owner(item):
            self.warnings.append(f"{owner} owns {title(kind, item)}, so it stays. Delete it from its source.")
        return None if owner else Delete(kind, item)

    def surplus(self) -> Iterator[tuple[Kind, Object]]:
        return (entry for name, entry in self.own.items() if name not in self._wanted)
