"""OpenShift's security context constraints: the default ones, and how one is chosen for a new pod and fills it in.

The rules are those of apiserver-library-go's `securitycontextconstraints`. Sysctls, flex volumes and the seccomp
annotations of old pods are left out.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator

from lab.api import Object, manifest

UID_RANGE, MCS = "openshift.io/sa.scc.uid-range", "openshift.io/sa.scc.mcs"
CHOSEN, REQUIRED = "openshift.io/scc", "openshift.io/required-scc"
HOST_FEATURES = {"hostNetwork": "allowHostNetwork", "hostPID": "allowHostPID", "hostIPC": "allowHostIPC"}
TRIVIAL_VOLUMES = ["configMap", "downwardAPI", "emptyDir", "projected", "secret"]
STRATEGY_POINTS = {"RunAsAny": 40_000, "MustRunAsNonRoot": 30_000, "MustRunAsRange": 20_000, "MustRunAs": 10_000}
SECCOMP_NAMES = {"RuntimeDefault": "runtime/default", "Unconfined": "unconfined", "Localhost": "localhost/"}
SWITCHES = (*HOST_FEATURES.values(), "allowHostPorts", "allowHostDirVolumePlugin", "allowPrivilegedContainer")


class Refusal(Exception):
    pass


def default_constraints(release: tuple[int, int]) -> list[Object]:
    anything, must = {"type": "RunAsAny"}, {"type": "MustRunAs"}
    restricted: Object = {
        **dict.fromkeys((*SWITCHES, "readOnlyRootFilesystem"), False),
        **dict.fromkeys(("allowedCapabilities", "defaultAddCapabilities", "priority")),
        "allowPrivilegeEscalation": True,
        "requiredDropCapabilities": ["KILL", "MKNOD", "SETUID", "SETGID"],
        "runAsUser": {"type": "MustRunAsRange"},
        "seLinuxContext": must,
        "fsGroup": must,
        "supplementalGroups": anything,
        "volumes": [*TRIVIAL_VOLUMES, "persistentVolumeClaim", "csi", "ephemeral"],
    }
    any_user = {"runAsUser": anything, "fsGroup": anything, "groups": ["system:cluster-admins"]}
    version_2 = {
        "allowPrivilegeEscalation": False,
        "requiredDropCapabilities": ["ALL"],
        "allowedCapabilities": ["NET_BIND_SERVICE"],
        "seccompProfiles": ["runtime/default"],
    }
    host_network = {"allowHostNetwork": True, "allowHostPorts": True, "supplementalGroups": must}
    differences: dict[str, Object] = {
        "restricted": {"groups": ["system:authenticated"]} if release < (4, 11) else {},
        "anyuid": {**any_user, "priority": 10, "requiredDropCapabilities": ["MKNOD"]},
        "hostnetwork": host_network,
        "privileged": {
            **any_user,
            **dict.fromkeys(SWITCHES, True),
            **{key: ["*"] for key in ("allowedCapabilities", "seccompProfiles", "volumes")},
            "requiredDropCapabilities": [],
            "seLinuxContext": anything,
            "groups": ["system:cluster-admins", "system:nodes", "system:masters"],
        },
    }
    if release >= (4, 11):
        differences["restricted-v2"] = version_2
        differences["hostnetwork-v2"] = version_2 | host_network
        differences["nonroot-v2"] = version_2 | {"runAsUser": {"type": "MustRunAsNonRoot"}, "fsGroup": anything}
    return [manifest("SecurityContextConstraints", name, **(restricted | own)) for name, own in differences.items()]


def _points(scc: Object) -> int:
    """The fewer, the more restrictive."""
    volumes, allowed = set(scc["volumes"]), scc.get("allowedCapabilities") or []
    dropped = scc.get("requiredDropCapabilities") or []
    return (
        1_600_000 * bool(scc["allowPrivilegedContainer"])
        + 800_000 * bool(scc["allowHostPorts"])
        + 400_000 * bool(scc["allowHostNetwork"])
        + (200_000 if volumes & {"*", "hostPath"} else 100_000 if volumes.difference(TRIVIAL_VOLUMES) else 0)
        + sum(STRATEGY_POINTS[scc[key]["type"]] for key in ("seLinuxContext", "runAsUser"))
        + (4000 if "*" in allowed else 10 * len(allowed))
        - (3000 if "ALL" in dropped else 50 * len(dropped))
    )


def _containers(spec: Object) -> list[Object]:
    return [*spec.get("initContainers", []), *spec["containers"]]


def _fill_in(scc: Object, spec: Object, ids: range, level: str) -> None:
    shared = spec.setdefault("securityContext", {})
    defaults = {
        "fsGroup": ("fsGroup", ids[0]),
        "supplementalGroups": ("supplementalGroups", [ids[0]]),
        "seLinuxContext": ("seLinuxOptions", {"level": level}),
    }
    for strategy, (field, value) in defaults.items():
        if scc[strategy]["type"] == "MustRunAs":
            shared.setdefault(field, value)
    if "runtime/default" in (scc.get("seccompProfiles") or []):
        shared.setdefault("seccompProfile", {"type": "RuntimeDefault"})
    for container in _containers(spec):
        own, strategy = container.setdefault("securityContext", {}), scc["runAsUser"]["type"]
        if strategy == "MustRunAsRange" and "runAsUser" not in shared:
            own.setdefault("runAsUser", ids[0])
        if "runAsNonRoot" not in shared and (shared | own).get("runAsUser", strategy == "MustRunAsNonRoot"):
            own.setdefault("runAsNonRoot", True)
        if dropped := scc.get("requiredDropCapabilities"):
            capabilities = own.setdefault("capabilities", {})
            capabilities["drop"] = sorted({*capabilities.get("drop", []), *dropped})
        if scc.get("allowPrivilegeEscalation") is False:
            own.setdefault("allowPrivilegeEscalation", False)


def _allows(scc: Object, field: str, value: str) -> bool:
    return bool({"*", value}.intersection(scc.get(field) or []))


def _container_faults(scc: Object, container: Object, context: Object, ids: range, level: str) -> Iterator[str]:
    user, strategy = context.get("runAsUser"), scc["runAsUser"]["type"]
    if strategy == "MustRunAsRange" and user not in ids:
        yield f"runAsUser: Invalid value: {user}: must be in the ranges: [{ids[0]}, {ids[-1]}]"
    if strategy == "MustRunAsNonRoot" and (user == 0 or not context.get("runAsNonRoot")):
        yield "runAsUser: running with the root UID is forbidden"
    if scc["seLinuxContext"]["type"] == "MustRunAs" and context["seLinuxOptions"] != {"level": level}:
        yield f"seLinuxOptions: must be {level}"
    if "seccompProfile" in context and not _allows(
        scc, "seccompProfiles", SECCOMP_NAMES[context["seccompProfile"]["type"]]
    ):
        yield "seccomp may not be set to that"
    if context.get("privileged") and not scc["allowPrivilegedContainer"]:
        yield "Privileged containers are not allowed"
    if context.get("allowPrivilegeEscalation") and scc.get("allowPrivilegeEscalation") is False:
        yield "Allowing privilege escalation for containers is not allowed"
    for capability in context.get("capabilities", {}).get("add", []):
        if not _allows(scc, "allowedCapabilities", capability):
            yield f"{capability}: capability may not be added"
    if not scc["allowHostPorts"] and any(port.get("hostPort") for port in container.get("ports", [])):
        yield "Host ports are not allowed to be used"


def _faults(scc: Object, spec: Object, ids: range, level: str) -> Iterator[str]:
    shared = spec["securityContext"]
    yield from (
        f"{key} is not allowed to be used" for key, on in HOST_FEATURES.items() if spec.get(key) and not scc[on]
    )
    for kind in (key for volume in spec.get("volumes", []) for key in volume if key != "name"):
        if not _allows(scc, "volumes", kind):
            yield f"{kind} volumes are not allowed to be used"
    if scc["fsGroup"]["type"] == "MustRunAs" and shared["fsGroup"] != ids[0]:
        yield f"fsGroup: {shared['fsGroup']} is not an allowed group"
    if scc["supplementalGroups"]["type"] == "MustRunAs" and any(g not in ids for g in shared["supplementalGroups"]):
        yield "supplementalGroups: not an allowed group"
    for container in _containers(spec):
        yield from _container_faults(scc, container, shared | container["securityContext"], ids, level)


def is_exempt(namespace: Object) -> bool:
    """The namespaces of the first run levels, in which no constraint is applied."""
    metadata = namespace["metadata"]
    early = ("default", "kube-system", "kube-public", "openshift", "openshift-infra", "openshift-node")
    return metadata["name"] in early or metadata.get("labels", {}).get("openshift.io/run-level") in ("0", "1")


def admit(
    pod: Object,
    namespace: Object,
    constraints: Iterable[Object],
    may_use: Callable[[Object], bool],
    release: tuple[int, int],
) -> Object:
    """The pod as it is stored. `may_use` answers for the requester and the pod's service account together."""
    if is_exempt(namespace):
        return pod
    allocated = namespace["metadata"].get("annotations", {})
    if UID_RANGE not in allocated:
        raise Refusal(f"unable to find annotation {UID_RANGE}")
    first, size = map(int, allocated[UID_RANGE].split("/"))
    ids, level = range(first, first + size), allocated[MCS]
    in_order = sorted(constraints, key=lambda scc: (-(scc.get("priority") or 0), _points(scc), scc["metadata"]["name"]))
    if release >= (4, 14) and (required := pod["metadata"].get("annotations", {}).get(REQUIRED)):
        in_order = [scc for scc in in_order if scc["metadata"]["name"] == required]
    reasons = []
    for scc in in_order:
        name, candidate = scc["metadata"]["name"], copy.deepcopy(pod)
        _fill_in(scc, candidate["spec"], ids, level)
        faults = list(_faults(scc, candidate["spec"], ids, level)) if may_use(scc) else None
        if faults == []:
            candidate["metadata"].setdefault("annotations", {})[CHOSEN] = name
            return candidate
        reasons += [f"provider {name}: {fault}" for fault in faults or ["not usable by user or serviceaccount"]]
    raise Refusal(f"unable to validate against any security context constraint: [{', '.join(reasons)}]")
