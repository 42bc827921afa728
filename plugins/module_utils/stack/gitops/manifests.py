"""Turns what the stages have written to a draft into manifests, and into the steps that no manifest can take."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

from ...cluster.operators import GPU_OPERATOR, is_release_of
from ...errors import GpuFleetError
from ...kube.custom_resources import schema_of
from ...kube.declared import LAST_APPLIED, applied_part
from ...kube.draft import DraftCluster, Entry
from ...kube.kinds import CONFIG_MAP, CSV, MACHINE_CONFIG_POOL, MACHINE_SET, NAMESPACE, NVIDIA_DRIVER, Kind, Object
from ...kube.merging import merge_patch, patched, without_unknown_keys
from ...kube.objects import MANAGED_BY, annotations_of, dig, full_name, labels_of, name_of
from ...kube.overlays import BASE, without_overlay
from ...kube.ownership import RENDERED, is_rendered, manifest_name, without_owner
from ...kube.redaction import Redactor
from ...machines.machine_sets.machine_api import MACHINE_AUTOSCALER, autoscalers_of, replicas_of
from ...machines.machine_sets.plan import PROVED
from ..monitoring.scraping import ROLE, ROLE_BINDING
from .waves import WAVES, comes_from_olm, group_of, sync_annotations, wave_of

# Argo CD's label for what it has applied, a run's note, and this tree's own marks, which are given anew.
_NOT_DECLARED = ("app.kubernetes.io/instance", LAST_APPLIED, PROVED, RENDERED, BASE)
# How a plan begins the digest of an image of a release that is not installed.
UNKNOWN_DIGEST = "sha256:<"
_SET_BY_OTHERS: dict[Kind, Object] = {
    NAMESPACE: {"spec": None, "metadata": {"labels": {"kubernetes.io/metadata.name": None}}},
    MACHINE_CONFIG_POOL: {"spec": {"configuration": None, "paused": None}},
}


@dataclass(frozen=True)
class Manifest:
    kind: Kind
    item: Object

    @property
    def file(self) -> str:
        return manifest_name(self.kind, self.item)

    def __str__(self) -> str:
        return f"{self.kind.name} {full_name(self.item)}"


def keep_rendered(draft: DraftCluster) -> None:
    """What came from the tree stays in it unless a stage deletes it, as a run would leave it in the cluster."""
    selector = ",".join(map("=".join, MANAGED_BY.items()))
    for kind in {*WAVES, *(entry.kind for entry in draft.entries.values() if entry.declared)} - {ROLE}:
        # The label may have been lost, but all of a cluster's ConfigMaps are too much to read.
        for item in list(draft.items(kind, labelSelector=selector if kind == CONFIG_MAP else None)):
            if is_rendered(kind, item):
                draft.keep(kind, item)
    # The plan's account may read a Role only by its name.
    for binding in [entry.item for entry in draft.entries.values() if entry.kind == ROLE_BINDING and entry.declared]:
        if role := draft.get(ROLE, dig(binding, "roleRef", "name"), dig(binding, "metadata", "namespace")):
            draft.keep(ROLE, role)
    homes = {dig(entry.item, "metadata", "namespace") for entry in draft.entries.values() if entry.declared}
    for name in filter(None, homes):
        if namespace := draft.get(NAMESPACE, name):
            draft.keep(NAMESPACE, namespace)


def _tree_gave_replicas(live: Object, applied: Object) -> bool:
    """Those that only an overlay gives are applied again with it."""
    from_tree = applied_part(without_overlay(MACHINE_SET, live))
    return all(dig(part, "spec", "replicas") is not None for part in (applied, from_tree))


def _leave_size_to_autoscaler(entry: Entry, item: Object) -> Object:
    if entry.live and _tree_gave_replicas(entry.live, entry.applied) and (size := replicas_of(entry.live)) > 1:
        name, namespace = name_of(item), item["metadata"]["namespace"]
        raise GpuFleetError(
            f"MachineSet {name} was applied with its replicas, and an autoscaled set's manifest has none. Applying "
            f"that would cut it from {size} nodes to 1. Give it replicas: 1 first. Or pause the sync, and take "
            f"replicas out with `oc apply edit-last-applied machinesets.machine.openshift.io {name} -n {namespace}`."
        )
    return dict(patched(item, {"spec": {"replicas": None}}))


def fitted_spec(spec: Object, schema: Object) -> Object:
    """Argo CD never gets an unknown field into sync, and a client's own validation knows no defaults."""
    defaults = {key: dig(schema, "properties", key, "default") for key in schema.get("required", ())}
    return {key: value for key, value in defaults.items() if value is not None} | without_unknown_keys(spec, schema)


def _manifest(draft: DraftCluster, entry: Entry, named: Object) -> Manifest:
    kind = entry.kind
    item = without_owner(patched(entry.declared, _SET_BY_OTHERS.get(kind, {})))
    labels, annotations = (
        {key: value for key, value in marks.items() if key not in _NOT_DECLARED}
        for marks in (labels_of(item), annotations_of(item))
    )
    annotations |= {**sync_annotations(kind, named), RENDERED: manifest_name(kind, named)}
    body = {key: value for key, value in item.items() if key not in ("apiVersion", "kind", "metadata", "status")}
    metadata = {"labels": labels, "annotations": annotations}
    item = kind.new(name_of(named), named["metadata"].get("namespace"), metadata=metadata, **body)
    if comes_from_olm(kind):
        item["spec"] = fitted_spec(item.get("spec") or {}, schema_of(draft, kind, check_mode=True))
    if kind == MACHINE_SET and autoscalers_of(name_of(item), draft.items(MACHINE_AUTOSCALER)):
        item = _leave_size_to_autoscaler(entry, item)
    return Manifest(kind, item)


def awaiting_operator(draft: DraftCluster) -> list[Entry]:
    """A catalog tells neither the digests of a release's drivers nor which settings an NVIDIADriver takes."""
    new = [entry for entry in draft.entries.values() if entry.item and not entry.live]
    if not any(entry.kind == CSV and entry.item and is_release_of(entry.item, GPU_OPERATOR) for entry in new):
        return []
    own = [entry for entry in new if group_of(entry.kind) == group_of(NVIDIA_DRIVER)]
    return own if any(entry.kind == NVIDIA_DRIVER or UNKNOWN_DIGEST in json.dumps(entry.item) for entry in own) else []


def manifests_of(draft: DraftCluster) -> list[Manifest]:
    """In the order of their waves."""
    waiting = awaiting_operator(draft)
    found = [
        _manifest(draft, entry, entry.item)
        for entry in draft.entries.values()
        if entry.item and entry.declared and entry not in waiting
    ]
    return sorted(found, key=lambda manifest: (wave_of(manifest.kind, manifest.item), manifest.file))


def left_steps(draft: DraftCluster) -> Iterator[str]:
    """A change to somebody else's object is never a manifest, since Argo CD would then own all of it."""
    yield from draft.left
    for entry in (entry for entry in draft.entries.values() if not entry.declared and entry.kind != CSV):
        kind, live, item = entry.kind, entry.live, entry.item
        if live and item:
            if patch := merge_patch(live, item):
                yield f"patch {kind.name} {full_name(item)} with {json.dumps(Redactor().data(patch), sort_keys=True)}"
        elif item:
            yield f"create {kind.name} {full_name(item)}"
        elif live and not is_rendered(kind, live):
            yield f"delete {kind.name} {full_name(live)}"
