"""Which running containers could see a GPU that they did not request."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from ...gpu.dra import DraGpus
from ...gpu.node_labels import is_gpu_resource
from ...kube.kinds import Object
from ...kube.objects import annotations_of, dig
from ...kube.quantities import amounts
from .runtime import MOUNT_ROOT, NO_DEVICES, NRI_KEY, NRI_PREFIX, VARIABLE, Runtime, can_name_gpus, last_entry

# The routes that the guard's settings close.
BY_VARIABLE = ("variable", "image")
_STATUSES = {
    "containers": "containerStatuses",
    "initContainers": "initContainerStatuses",
    "ephemeralContainers": "ephemeralContainerStatuses",
}


@dataclass(frozen=True)
class Exposure:
    container: str
    route: str
    reason: str


@dataclass(frozen=True)
class GpuHost:
    """`runtime` is None on an AMD node. `guarded_since` is empty where it is unknown or does not apply."""

    units: int
    runtime: Runtime | None
    guarded_since: str = ""
    dra: DraGpus | None = None


def gpus_requested(container: Object) -> int:
    resources = container.get("resources")
    if not resources:
        return 0
    asked = {**(resources.get("limits") or {}), **(resources.get("requests") or {})}
    return sum(amounts({name: count for name, count in asked.items() if is_gpu_resource(name)}).values())


def _restarts(pod: Object, kind: str, state: Object) -> bool:
    policy = "Always" if kind == "initContainers" else pod["spec"].get("restartPolicy", "Always")
    return kind != "ephemeralContainers" and (
        policy == "Always" or (policy == "OnFailure" and state["terminated"].get("exitCode"))
    )


def running_containers(pod: Object) -> Iterator[tuple[Object, str]]:
    """Each with the time of its start. One that is between two restarts counts."""
    status = pod.get("status") or {}
    pod_start = status.get("startTime") or pod["metadata"].get("creationTimestamp", "")
    for kind, status_key in _STATUSES.items():
        if not (containers := pod["spec"].get(kind)):
            continue
        states = {entry["name"]: entry.get("state") or {} for entry in status.get(status_key) or ()}
        for container in containers:
            state = states.get(container["name"], {})
            runs_once = kind == "initContainers" and container.get("restartPolicy") != "Always"
            if "running" in state:
                yield container, dig(state, "running", "startedAt") or pod_start
            elif (
                status.get("phase") == "Running"
                and not runs_once
                and ("terminated" not in state or _restarts(pod, kind, state))
            ):
                yield container, "" if state else pod_start


def has_sys_admin(container: Object) -> bool:
    added = dig(container, "securityContext", "capabilities", "add", default=())
    return any(name.upper().removeprefix("CAP_") in ("SYS_ADMIN", "ALL") for name in added)


def _device_mount(pod: Object, container: Object) -> str | None:
    nulls = {
        volume["name"]
        for volume in pod["spec"].get("volumes") or ()
        # The latter two with a subPath.
        if posixpath.normpath(dig(volume, "hostPath", "path", default="")) in ("/dev/null", "/dev", "/")
    }
    paths = (
        posixpath.normpath("/" + mount["mountPath"].lstrip("/"))
        for mount in container.get("volumeMounts") or ()
        if mount["name"] in nulls
    )
    return next((path for path in paths if path.startswith(MOUNT_ROOT)), None)


def _device_annotation(pod: Object, container: Object, runtime: Runtime) -> str | None:
    for key, value in annotations_of(pod).items():
        for_toolkit = key != NRI_KEY and runtime.reads_annotations and runtime.handles(pod["spec"])
        for_nri = runtime.nri and key in (f"{NRI_PREFIX}container.{container['name']}", f"{NRI_PREFIX}pod", NRI_KEY)
        if (for_toolkit or for_nri) and can_name_gpus(key, value):
            return key
    return None


def _by_variable(container: Object, runtime: Runtime) -> tuple[str, str] | None:
    entry, requested = last_entry(container.get("env"), VARIABLE), gpus_requested(container)
    if entry and "valueFrom" not in entry and entry.get("value", "") in NO_DEVICES:
        return None
    # The device plugin's allocation overrides the image's variable and, if by mount or CDI, the pod's too.
    outranked = runtime.hands_over_by_cdi or runtime.hands_over_by_mount
    if requested and (entry is None or outranked):
        return None
    if entry:
        value = f"={entry['value'][:80]}" if "valueFrom" not in entry else " from elsewhere"
        beside = "which overrides the GPUs that it was given" if requested else "and requests no GPU"
        return "variable", f"it sets {VARIABLE}{value}, {beside}"
    return "image", f"it requests no GPU, and its image may set {VARIABLE}=all, as CUDA images do"


def _route(pod: Object, container: Object, started: str, host: GpuHost, has_claim: bool) -> tuple[str, str] | None:
    if dig(container, "securityContext", "privileged"):
        return "privileged", "it is privileged, so it sees every device of its node"
    if (runtime := host.runtime) is None:
        return None
    if key := _device_annotation(pod, container, runtime):
        return "annotation", f"the pod's annotation {key} names devices"
    if not runtime.handles(pod["spec"]):
        return None
    if runtime.accepts_mounts and (path := _device_mount(pod, container)):
        return "volume-mount", f"it mounts the host's /dev/null at {path}"
    if has_claim:
        return None  # NVIDIA's DRA driver sets the variable to void
    if runtime.accepts_variable:
        return _by_variable(container, runtime)
    if has_sys_admin(container) and (found := _by_variable(container, runtime)):
        return "sys-admin", f"it has CAP_SYS_ADMIN, so the toolkit obeys it: {found[1]}"
    if started and started < host.guarded_since and (found := _by_variable(container, runtime.unguarded())):
        return "before-guard", f"it started before the guard, and keeps its devices until it restarts: {found[1]}"
    return None


def exposures(pod: Object, host: GpuHost) -> Iterator[Exposure]:
    for container, started in running_containers(pod):
        grants = host.dra.given_to(container, pod) if host.dra and dig(container, "resources", "claims") else []
        claimed = {grant.device for grant in grants if not grant.is_admin}
        if 0 < host.units <= gpus_requested(container) + len(claimed):
            continue
        if any(grant.is_admin for grant in grants):
            yield Exposure(
                container["name"], "admin-access", "its claim has admin access, also to GPUs that others use"
            )
        elif found := _route(pod, container, started, host, bool(claimed)):
            yield Exposure(container["name"], *found)
