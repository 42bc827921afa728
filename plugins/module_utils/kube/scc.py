"""What OpenShift's security context constraints do, and do not do, for a pod."""

from __future__ import annotations

from .kinds import Object
from .objects import annotations_of, containers_of, dig, labels_of, name_of

UID_RANGE = "openshift.io/sa.scc.uid-range"
RUN_LEVEL_NAMESPACES = ("default", "kube-system", "kube-public", "openshift", "openshift-infra", "openshift-node")
NOBODY = 65534


def first_uid(namespace: Object) -> int | None:
    first = annotations_of(namespace).get(UID_RANGE, "").replace("-", "/").partition("/")[0]
    return int(first) if first.isdecimal() else None


def own_user(namespace: Object | None) -> Object:
    """For a pod's security context. A run-level namespace applies no constraint, so none assigns a user there."""
    if namespace is None:
        return {}
    run_level = labels_of(namespace).get("openshift.io/run-level")
    is_exempt = name_of(namespace) in RUN_LEVEL_NAMESPACES or run_level in ("0", "1")
    return {"runAsUser": first_uid(namespace) or NOBODY} if is_exempt else {}


def host_access(spec: Object) -> list[str]:
    """What a pod's spec takes from its node, none of which the restricted constraint allows."""
    ports = [port for container in containers_of({"spec": spec}) for port in container.get("ports") or ()]
    return [
        *(field for field in ("hostNetwork", "hostPID", "hostIPC") if spec.get(field)),
        *(["hostPort"] if any(dig(port, "hostPort") for port in ports) else []),
        *(["hostPath"] if any(dig(volume, "hostPath") for volume in spec.get("volumes") or ()) else []),
    ]
