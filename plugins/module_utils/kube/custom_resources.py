"""The resources that configure an operator, such as the ClusterPolicy: adopted where they exist, else made."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..errors import GpuFleetError
from .client import Cluster
from .crds import served_versions
from .diffs import object_diff
from .kinds import CRD, NODE, Kind, Object
from .merging import merge, merge_patch, mistyped, spec_schema, unknown_keys, without_unknown_keys
from .objects import MANAGED_BY, full_name, name_of, true_condition
from .ownership import gitops_owner, is_rendered
from .redaction import HIDDEN, Redactor
from .waiter import Pending, Watch, wait_for

CRD_TIMEOUT = 120
RENDER_AGAIN = "The playbook render wrote that source: run it again, and have its tree synced first."
ANY_SCHEMA = {"x-kubernetes-preserve-unknown-fields": True}


def oldest(items: Iterable[Object]) -> Object | None:
    """Of several resources where there should be one, operators obey the oldest."""
    return min(items, key=lambda item: item["metadata"]["creationTimestamp"], default=None)


def schema_of(cluster: Cluster, kind: Kind, check_mode: bool) -> Object:
    """Waits for a CRD that an operator has just brought. A plan cannot, and so takes any key."""
    group, version = kind.api_version.split("/")
    name = f"{kind.plural}.{group}"

    def served(crds: list[Object]) -> list[Object] | Pending:
        versions = served_versions(crds[0]) if crds and true_condition(crds[0], "Established") else {}
        return [spec_schema(versions[version])] if version in versions else Pending(f"{version} is not served")

    found = served([crd] if (crd := cluster.get(CRD, name)) else [])
    if not isinstance(found, Pending):
        return found[0]
    if check_mode:
        return ANY_SCHEMA
    watch = Watch(CRD, field_selector=f"metadata.name={name}")
    return wait_for(cluster, f"CRD {name}", [watch], served, CRD_TIMEOUT)[0]


@dataclass(frozen=True)
class Change:
    """`settings` merged into the field `part` of `item`, which is the live object if `exists`."""

    kind: Kind
    item: Object
    settings: Object
    exists: bool
    part: str = "spec"

    @property
    def before(self) -> Object:
        return dict(self.item.get(self.part) or {}) if self.exists else {}

    @property
    def after(self) -> Object:
        return dict(merge(self.item.get(self.part), self.settings))

    @property
    def is_needed(self) -> bool:
        return not self.exists or self.after != self.before

    @property
    def patch(self) -> Object:
        return {self.part: merge_patch(self.before, self.after)}

    @property
    def diff(self) -> Object:
        shown = self.settings if self.exists else self.after
        before, after = ({key: side[key] for key in shown if key in side} for side in (self.before, self.after))
        return object_diff(self.kind, self.item, before if self.exists else None, after)

    def __str__(self) -> str:
        return f"{self.kind.name} {full_name(self.item)}"


def plan_change(kind: Kind, schema: Object, live: Object | None, start: Object, settings: Object) -> Change:
    """A new object begins as `start`, usually the operator's own example."""
    if unknown := list(unknown_keys(settings, schema)):
        raise GpuFleetError(f"{kind.name} has no setting {', '.join(unknown)}. See `oc explain {kind.plural}.spec`.")
    if wrong := list(mistyped(settings, schema)):
        raise GpuFleetError(f"In the {kind.name}, {'; '.join(wrong)}.")
    if live:
        return Change(kind, live, settings, exists=True)
    if not start:
        raise GpuFleetError(f"There is no {kind.name}, and the operator gives no example of one. Create it yourself.")
    spec = without_unknown_keys(start.get("spec") or {}, schema)
    item = kind.new(name_of(start), start["metadata"].get("namespace"), metadata={"labels": MANAGED_BY}, spec=spec)
    return Change(kind, item, settings, exists=False)


def labelling(node: Object, labels: Mapping[str, str | None]) -> Change:
    return Change(NODE, node, {"labels": dict(labels)}, exists=True, part="metadata")


def _write(cluster: Cluster, change: Change) -> None:
    if not change.exists:
        cluster.create_if_absent(change.kind, {**change.item, change.part: change.after})
        return
    # Merged anew into what is there, since a list that someone has just added to would be replaced whole.
    name, namespace = name_of(change.item), change.item["metadata"].get("namespace")
    cluster.update(change.kind, name, namespace, lambda live: replace(change, item=live).patch)


def apply_changes(cluster: Cluster, changes: Iterable[Change], check_mode: bool) -> dict[str, Any]:
    """Writes nothing if a GitOps tool owns any of them. Returns a module's `changed` and `diff`."""
    changes = list(changes)
    needed = [change for change in changes if change.is_needed]
    owned = [(change, owner) for change in needed if change.exists and (owner := gitops_owner(change.item))]
    if owned:
        # A list is replaced whole, so a patch repeats the entries that are there, with their passwords.
        shown = [(str(change), owner, Redactor().data(change.patch)) for change, owner in owned]
        said = (
            f"{owner} owns {name}, so it is left alone. Merge this into its source: {json.dumps(patch)}"
            for name, owner, patch in shown
        )
        advice = [f"Keep your own values where it says {HIDDEN}."] * (HIDDEN in str(shown))
        advice += [RENDER_AGAIN] * any(is_rendered(change.kind, change.item) for change, _owner in owned)
        raise GpuFleetError(" ".join([*said, *advice]), patches={name: patch for name, _owner, patch in shown})
    for change in needed if cluster.takes_writes(check_mode) else ():
        _write(cluster, change)
    for change in changes:
        cluster.keep(change.kind, change.item, {change.part: change.settings})
    return {"changed": bool(needed), "written": list(map(str, needed)), "diff": [change.diff for change in needed]}
