"""Whether a namespace of ours holds anything that is somebody else's."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ...kube.client import ApiError, Cluster
from ...kube.kinds import CSV, OPERATOR_GROUP, SUBSCRIPTION, Kind
from ...kube.objects import annotations_of, is_terminating, labels_of, name_of, owners_of
from .components import CONFIG_KINDS, Target

READERS = 8
# Views of other objects, and records that controllers keep.
_SKIPPED_GROUPS = ("authorization.openshift.io", "metrics.k8s.io", "packages.operators.coreos.com")
_SKIPPED_KINDS = ("Event", "Endpoints", "EndpointSlice", "Lease", "ImageStreamTag", "ImageTag", "NodeFeature")
# What OpenShift and common add-ons put into every namespace, and the AMD driver that KMM built.
_AUTOMATIC_NAMES = {
    "ConfigMap": (
        *("kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert", "odh-trusted-ca-bundle"),
        *("odh-kserve-custom-ca-bundle", "config-service-cabundle", "config-trusted-cabundle"),
    ),
    "ServiceAccount": ("default", "builder", "deployer", "pipeline"),
    "RoleBinding": (
        *("system:deployers", "system:image-builders", "system:image-pullers"),
        *("openshift-pipelines-edit", "pipelines-scc-rolebinding"),
    ),
    "ImageStream": ("amdgpu_kmod",),
}
_AUTOMATIC_MARKS = {
    "olm.owner",
    "olm.managed",
    "kubernetes.io/service-account.name",
    "openshift.io/internal-registry-auth-token.service-account",
    "control-plane.alpha.kubernetes.io/leader",
}


@dataclass(frozen=True)
class Contents:
    """`unknown` says why the list may be incomplete."""

    objects: list[Target] = field(default_factory=list)
    unknown: str = ""


def _listable_kinds(cluster: Cluster, threads: ThreadPoolExecutor) -> list[Kind]:
    def kinds_of(version: str) -> list[Kind]:
        # Not retried: an aggregated API that is down may stay so, and would hold up the namespace's deletion too.
        resources = cluster.request("GET", f"/{'apis' if '/' in version else 'api'}/{version}", retry=False)
        return [
            Kind(version, each["kind"], each["name"], True)
            for each in resources["resources"]
            if each["namespaced"] and {"list", "delete"} <= set(each["verbs"]) and each["kind"] not in _SKIPPED_KINDS
        ]

    groups = [group for group in cluster.request("GET", "/apis")["groups"] if group["name"] not in _SKIPPED_GROUPS]
    versions = ["v1", *(version["groupVersion"] for group in groups for version in group["versions"])]
    kinds: dict[tuple[str, str], Kind] = {}
    for kind in (kind for found in threads.map(kinds_of, versions) for kind in found):
        kinds.setdefault((kind.api_version.rpartition("/")[0], kind.plural), kind)
    return list(kinds.values())


def read_contents(cluster: Cluster, namespaces: Sequence[str]) -> dict[str, Contents]:
    def objects_of(kind: Kind, namespace: str) -> list[Target]:
        return [Target(kind, item) for item in cluster.items(kind, namespace)]

    with ThreadPoolExecutor(READERS) as threads:
        try:
            kinds = _listable_kinds(cluster, threads) if namespaces else []
            lists = {name: threads.map(objects_of, kinds, [name] * len(kinds)) for name in namespaces}
            return {name: Contents([each for found in own for each in found]) for name, own in lists.items()}
        except ApiError as error:
            return dict.fromkeys(namespaces, Contents(unknown=str(error)))


def _is_automatic(target: Target) -> bool:
    if target.kind.name in (CSV.name, SUBSCRIPTION.name, OPERATOR_GROUP.name):
        return "olm.copiedFrom" in labels_of(target.item)
    marks = {*labels_of(target.item), *annotations_of(target.item)}
    return name_of(target.item) in _AUTOMATIC_NAMES.get(target.kind.name, ()) or bool(marks & _AUTOMATIC_MARKS)


def staying_objects(contents: Contents, going: Collection[str]) -> Iterator[Target]:
    """`going` names the objects that the removal deletes. An object with an owner nearby shares its owner's fate."""
    owners = {*CONFIG_KINDS, CSV.name, SUBSCRIPTION.name, "Module", "NodeModulesConfig", "DaemonSet", "ReplicaSet"}
    owners |= {"Deployment", "Service", *(target.kind.name for target in contents.objects)}
    for target in contents.objects:
        is_dependent = any(owner["kind"] in owners for owner in owners_of(target.item))
        if not (str(target) in going or is_dependent or is_terminating(target.item) or _is_automatic(target)):
            yield target
