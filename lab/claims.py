"""What the kubelet does with a pod's ResourceClaims. The scheduler, which allocates them, is the real one."""

from __future__ import annotations

from lab.api import Api, Object

NVIDIA, AMD = "gpu.nvidia.com", "gpu.amd.com"
# On the pod of a kubelet plugin: the driver that it registers as.
PLUGIN_OF = "lab/dra-driver"


def allocations(api: Api, pod: Object) -> dict[str, list[Object]]:
    """By the pod's name for each claim, its devices. One that is not reserved for this pod has none."""
    made = {own["name"]: own.get("resourceClaimName") for own in pod["status"].get("resourceClaimStatuses", [])}
    found: dict[str, list[Object]] = {}
    for entry in pod["spec"].get("resourceClaims", []):
        name = entry.get("resourceClaimName") or made.get(entry["name"])
        status = ((name and api.get("ResourceClaim", name, pod["metadata"]["namespace"])) or {}).get("status", {})
        is_reserved = any(own["uid"] == pod["metadata"]["uid"] for own in status.get("reservedFor", []))
        found[entry["name"]] = status["allocation"]["devices"]["results"] if is_reserved else []
    return found


def injected(api: Api, pod: Object, container: Object, driver: str) -> set[int]:
    """The cards that CDI puts into the container: only those of the claims that it names itself."""
    named = [own["name"] for own in container.get("resources", {}).get("claims", [])]
    given = allocations(api, pod) if named else {}
    return {int(own["device"].split("-")[1]) for name in named for own in given[name] if own["driver"] == driver}
