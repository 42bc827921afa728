"""Objects that a GitOps tool owns. It would undo our writes, so they are only observed."""

from __future__ import annotations

from .kinds import Kind, Object
from .objects import annotations_of, dig, labels_of, name_of, owners_of

_MARKS = {
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "apps.open-cluster-management.io/hosting-subscription": "ACM",
    "operatorpolicy.policy.open-cluster-management.io/managed": "ACM",
}
_MANAGERS = {"argocd": "Argo CD", "config-policy-controller": "ACM"}
# On what `render` has written: the name of its file. A copy under another name has it too, and is not ours for that.
RENDERED = "gpufleet.openshift/manifest"


def gitops_owner(item: Object) -> str | None:
    marks = {**labels_of(item), **annotations_of(item)}
    managers = [entry.get("manager", "") for entry in dig(item, "metadata", "managedFields", default=())]
    owners = [owner for mark, owner in _MARKS.items() if mark in marks]
    owners += [owner for prefix, owner in _MANAGERS.items() if any(name.startswith(prefix) for name in managers)]
    owners += ["ACM" for parent in owners_of(item) if parent.get("kind") == "AppliedManifestWork"]
    return owners[0] if owners else None


def without_owner(item: Object) -> Object:
    metadata = {
        key: value for key, value in item["metadata"].items() if key not in ("managedFields", "ownerReferences")
    }
    for part in metadata.keys() & {"labels", "annotations"}:
        metadata[part] = {key: value for key, value in metadata[part].items() if key not in _MARKS}
    return {**item, "metadata": metadata}


def manifest_name(kind: Kind, item: Object) -> str:
    return "_".join(filter(None, (kind.name.lower(), item["metadata"].get("namespace"), name_of(item)))) + ".yaml"


def is_rendered(kind: Kind, item: Object) -> bool:
    return annotations_of(item).get(RENDERED) == manifest_name(kind, item)
