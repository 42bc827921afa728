"""Each namespace's GPU quota and use, and whether more GPUs would fit."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Callable

from ...gpu.dra import CLASS_VENDORS, DraGpus
from ...gpu.node_labels import is_gpu_resource
from ...gpu.pods import counted_requests
from ...kube.dra.claims import MAX_DEVICES, QUOTA_SUFFIX, claims_of
from ...kube.kinds import Object
from ...kube.objects import annotations_of, dig, full_name, labels_of
from ...kube.quantities import amounts

QUOTA_PREFIX = "requests."
# How OpenShift AI marks a workbench with its user.
USER_ANNOTATION, USER_LABEL = "opendatahub.io/username", "opendatahub.io/user"
CLAIMS_UNREAD = "its ResourceClaims may not be read, so any GPU that they hold is not counted"


def is_scoped(quota: Object) -> bool:
    return bool(dig(quota, "spec", "scopes") or dig(quota, "spec", "scopeSelector", "matchExpressions"))


def quota_key(name: str) -> str:
    """Of a resource, or of a device class, whose name has no slash."""
    return QUOTA_PREFIX + name if "/" in name else name + QUOTA_SUFFIX


def gpu_limits(quota: Object, is_gpu_class: Callable[[str], bool] = lambda _name: True) -> dict[str, int]:
    """By resource or device class. Without `is_gpu_class` every class counts, as is right for our own quotas."""
    limits = {}
    for key, count in dig(quota, "spec", "hard", default={}).items():
        name = key.removesuffix(QUOTA_SUFFIX).removeprefix(QUOTA_PREFIX)
        if key == quota_key(name) and (is_gpu_resource if "/" in name else is_gpu_class)(name):
            limits[name] = count
    return amounts(limits)


def _names_a_gpu(pod: Object) -> bool:
    """A quick test that spares most pods the full calculation of their requests."""
    containers = [*pod["spec"].get("containers", ()), *pod["spec"].get("initContainers", ())]
    return any("/" in name for c in containers for part in (c.get("resources") or {}).values() for name in part)


class Usage:
    """Takes the unfinished pods one at a time. Those that wait for a node count against quota too."""

    def __init__(self, quotas: Iterable[Object], cluster_quotas: Iterable[Object], dra: DraGpus) -> None:
        self._dra, self._claims_matter = dra, False
        self._claiming: set[str] = set()
        self.by_namespace: dict[str, Counter[str]] = defaultdict(Counter)
        self.by_node: dict[str, Counter[str]] = defaultdict(Counter)
        self.quota: dict[str, dict[str, int]] = defaultdict(dict)
        self.notes: dict[str, list[str]] = defaultdict(list)
        self._users: dict[str, set[str]] = defaultdict(set)
        for quota in quotas:
            self._add_quota(quota)
        # OpenShift's ClusterResourceQuotas: each has limits, and the namespaces that share them.
        self._pooled = [
            (
                gpu_limits({"spec": spec}, self._is_gpu_class),
                [entry["namespace"] for entry in dig(quota, "status", "namespaces", default=())],
            )
            for quota in cluster_quotas
            if not is_scoped({"spec": (spec := quota["spec"]["quota"])})
        ]

    def _is_gpu_class(self, name: str) -> bool:
        self._claims_matter = True
        return name in CLASS_VENDORS or name in self._dra.readable.classes

    def _add_quota(self, quota: Object) -> None:
        namespace, limits = quota["metadata"]["namespace"], gpu_limits(quota, self._is_gpu_class)
        for key in dig(quota, "spec", "hard", default={}):
            if is_gpu_resource(name := key.removeprefix("limits.")):
                said = f"ResourceQuota {full_name(quota)} limits nothing with {key}: write {QUOTA_PREFIX}{name}"
                self.notes[namespace].append(said)
        if limits and is_scoped(quota):
            self.notes[namespace].append(f"ResourceQuota {full_name(quota)} holds only for some pods; it is left out")
            return
        for name, count in limits.items():
            self.quota[namespace][name] = min(count, self.quota[namespace].get(name, count))

    def add(self, pod: Object) -> None:
        namespace = pod["metadata"]["namespace"]
        if user := annotations_of(pod).get(USER_ANNOTATION) or labels_of(pod).get(USER_LABEL):
            self._users[namespace].add(user)
        if _names_a_gpu(pod) and (gpus := counted_requests(pod)):
            self.by_namespace[namespace].update(gpus)
            self.by_node[pod["spec"].get("nodeName", "")].update(gpus)
        if claims_of(pod):
            self._claims_matter = True
            self._claiming.add(namespace)

    def add_claims(self) -> None:
        """After the pods. A claim counts against quota from its creation, however many pods use it."""
        if self._claims_matter and self._dra.is_forbidden:
            for namespace in self._claiming:
                self.notes[namespace].append(CLAIMS_UNREAD)
            return
        for claim in self._dra.dra.claims.values() if self._claims_matter else ():
            namespace = claim.name.partition("/")[0]
            requests = [request for choices in claim.requests for request in choices]
            # A monitor's admin access takes no GPU, yet a quota counts it.
            if all(request.is_admin for request in requests) and namespace not in self.quota:
                continue
            if gpus := {name: count for name, count in claim.quota_use.items() if self._is_gpu_class(name)}:
                self.by_namespace[namespace].update(gpus)
                if any(request.count_asked is None for request in requests):
                    said = f"ResourceClaim {claim.name} asks for all of a node's, which counts as {MAX_DEVICES}"
                    self.notes[namespace].append(said)

    def namespaces(self) -> set[str]:
        return {
            *self.by_namespace,
            *self.quota,
            *self.notes,
            *(name for limits, names in self._pooled if limits for name in names),
        }

    def describe(self, namespace: str, shared_names: Collection[str]) -> dict[str, Any]:
        quota, used = dict(self.quota.get(namespace, {})), self.by_namespace.get(namespace, Counter())
        left = {name: count - used[name] for name, count in quota.items()}
        for limits, members in self._pooled:
            for name, count in limits.items() if namespace in members else ():
                pooled = count - sum(self.by_namespace.get(member, Counter())[name] for member in members)
                quota[name], left[name] = min(count, quota.get(name, count)), min(pooled, left.get(name, pooled))
        unlimited = sorted(used.keys() - quota.keys())
        shared = namespace in shared_names or len(self._users.get(namespace, ())) > 1
        notes = [f"it uses {used[name]} {name} with no quota" for name in unlimited]
        notes += [f"it uses {used[name]} {name}, over its quota of {n}" for name, n in quota.items() if used[name] > n]
        notes += ["many users share it, and a quota cannot tell them apart"] if shared else []
        return {
            "name": namespace,
            "quota": quota,
            "used": {**dict.fromkeys(quota, 0), **used},
            "free": {name: max(0, count) for name, count in left.items()},
            "without_quota": unlimited,
            "shared": shared,
            "notes": [*notes, *self.notes.get(namespace, ())],
        }


def fit(count: int, resource: str, quota_left: int | None, free_by_node: Mapping[str, int]) -> dict[str, Any]:
    """`quota_left` is None where there is no quota."""
    free, most = sum(free_by_node.values()), max(free_by_node.values(), default=0)
    lacks = [f"the quota leaves {quota_left}"] if quota_left is not None and quota_left < count else []
    lacks += [f"the nodes have {free} free"] if free < count else []
    if lacks:
        reason = f"{count} {resource} do not fit: {' and '.join(lacks)}"
    else:
        reason = f"{count} {resource} fit" + ("" if most >= count else f", but not in one pod: no node has over {most}")
    return {"fits": not lacks, "fits_one_pod": not lacks and most >= count, "fit_reason": reason}
