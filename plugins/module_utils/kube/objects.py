"""Reading the raw JSON of cluster objects."""

from __future__ import annotations

import time
from typing import Any

from .kinds import Object

MANAGED_BY = {"app.kubernetes.io/managed-by": "gpufleet.openshift"}
PLATFORM_PREFIXES = ("openshift-", "kube-")
# The creation time of an object that only a draft has, so that any real one is older.
FORESEEN_TIME = "9999-01-01T00:00:00Z"


def dig(item: Any, *keys: str, default: Any = None) -> Any:
    """The value at a path of keys, or `default` where the path ends early or in null."""
    for key in keys:
        item = item.get(key) if isinstance(item, dict) else None
    return default if item is None else item


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def full_name(item: Object) -> str:
    """`namespace/name`, or the name alone of a cluster-wide object."""
    namespace = item["metadata"].get("namespace")
    return f"{namespace}/{name_of(item)}" if namespace else name_of(item)


def labels_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def annotations_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def owners_of(item: Object) -> list[Object]:
    return list(dig(item, "metadata", "ownerReferences", default=()))


def controller_of(item: Object) -> Object:
    """Its reference to the owner that controls it. Empty if none does."""
    return next((owner for owner in owners_of(item) if owner.get("controller")), {})


def is_terminating(item: Object) -> bool:
    return bool(item["metadata"].get("deletionTimestamp"))


def node_of(pod: Object) -> str | None:
    """Where it runs or, for a pod that is meant for one node as a DaemonSet's is, where it should."""
    required = dig(pod, "spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    fields = [field for term in dig(required, "nodeSelectorTerms", default=()) for field in term.get("matchFields", ())]
    return dig(pod, "spec", "nodeName") or next((name for field in fields for name in field.get("values", ())), None)


def containers_of(pod: Object) -> list[Object]:
    """Of a pod or a template, in the order of their start."""
    return [*dig(pod, "spec", "initContainers", default=()), *dig(pod, "spec", "containers", default=())]


def taints_of(node: Object) -> list[Object]:
    return list(dig(node, "spec", "taints", default=()))


def is_cordoned(node: Object) -> bool:
    return bool(dig(node, "spec", "unschedulable"))


def is_control_plane(node: Object) -> bool:
    return any(f"node-role.kubernetes.io/{role}" in labels_of(node) for role in ("master", "control-plane", "arbiter"))


def lasting_taints(node: Object) -> list[Object]:
    """Those that keep a pod off the node, less the ones that Kubernetes sets for a passing state such as a cordon."""
    return [
        taint
        for taint in taints_of(node)
        if not taint["key"].startswith("node.kubernetes.io/") and taint["effect"] != "PreferNoSchedule"
    ]


def true_condition(item: Object, kind: str) -> Object | None:
    """The status condition of that type, if it holds."""
    for condition in dig(item, "status", "conditions", default=()):
        if condition.get("type") == kind and condition.get("status") == "True":
            return dict(condition)
    return None


def is_ready(item: Object) -> bool:
    return true_condition(item, "Ready") is not None


def is_platform(namespace: str) -> bool:
    """Only administrators can create these: OpenShift refuses such names in a project request."""
    return namespace == "openshift" or namespace.startswith(PLATFORM_PREFIXES)


def is_ours(item: Object) -> bool:
    return MANAGED_BY.items() <= labels_of(item).items()


def is_foreseen(item: Object) -> bool:
    return bool(item["metadata"].get("creationTimestamp") == FORESEEN_TIME)


def last_written(item: Object, *keys: str) -> str:
    """The field at this path was written no later. A manager's time is that of its last write to any field."""
    fields = [f"f:{key}" for key in keys]
    writes = dig(item, "metadata", "managedFields", default=())
    times = [entry.get("time", "") for entry in writes if dig(entry, "fieldsV1", *fields) is not None]
    return str(max(times, default=item["metadata"]["creationTimestamp"]))


def timestamp(seconds: float | None = None) -> str:
    """Now, unless given. As the API writes times, so that they compare as text."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
