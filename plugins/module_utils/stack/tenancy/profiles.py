"""OpenShift AI's profiles, which give a workbench the GPU's resource name and the toleration."""

from __future__ import annotations

import re

from ...cluster.tolerations import tolerates
from ...errors import GpuFleetError
from ...gpu.node_labels import is_gpu_resource, vendor_of_resource
from ...kube.client import Cluster
from ...kube.kinds import ACCELERATOR_PROFILE, HARDWARE_PROFILE, NAMESPACE, Kind, Object
from ...kube.objects import MANAGED_BY, dig, is_ours
from .gpu_stack import GpuStack
from .own_objects import NAME_PREFIX
from .taints import TAINTS, toleration_for

KINDS = (HARDWARE_PROFILE, ACCELERATOR_PROFILE)
DASHBOARD_NAMESPACES = ("redhat-ods-applications", "opendatahub")
# The dashboard offers no CPU or memory for a profile that lists none.
_CPU_AND_MEMORY = [
    {"displayName": "CPU", "identifier": "cpu", "resourceType": "CPU", "minCount": 1, "defaultCount": 2},
    {
        "displayName": "Memory",
        "identifier": "memory",
        "resourceType": "Memory",
        "minCount": "2Gi",
        "defaultCount": "8Gi",
    },
]


def _identifiers(profile: Object) -> list[str]:
    spec = profile.get("spec") or {}
    return [entry.get("identifier", "") for entry in (spec, *(spec.get("identifiers") or ()))]


def _serves(profile: Object, resource: str) -> bool:
    spec = profile.get("spec") or {}
    tolerations = spec.get("tolerations") or dig(spec, "scheduling", "node", "tolerations")
    return resource in _identifiers(profile) and tolerates(tolerations, TAINTS[vendor_of_resource(resource)])


def _profile(kind: Kind, namespace: str, resource: str) -> Object:
    tolerations, title = [toleration_for(vendor_of_resource(resource))], f"GPU ({resource})"
    metadata: Object = {"labels": MANAGED_BY}
    if kind == HARDWARE_PROFILE:
        gpu = {"displayName": "GPU", "identifier": resource, "resourceType": "Accelerator"}
        spec: Object = {
            "identifiers": [*_CPU_AND_MEMORY, {**gpu, "minCount": 1, "defaultCount": 1}],
            "scheduling": {"type": "Node", "node": {"tolerations": tolerations}},
        }
        metadata["annotations"] = {"opendatahub.io/display-name": title, "opendatahub.io/disabled": "false"}
    else:
        spec = {"displayName": title, "enabled": True, "identifier": resource, "tolerations": tolerations}
    name = NAME_PREFIX + re.sub(r"[^a-z0-9]+", "-", resource.replace(".com/", "-"))
    return kind.new(name, namespace, metadata=metadata, spec=spec)


def place(cluster: Cluster, namespace: str) -> tuple[Kind, str] | None:
    """The profiles' kind and namespace. None without OpenShift AI."""
    kind = next((kind for kind in KINDS if cluster.serves(kind)), None)
    home = next(
        (name for name in ([namespace] if namespace else DASHBOARD_NAMESPACES) if cluster.get(NAMESPACE, name)), ""
    )
    if kind and namespace and not home:
        raise GpuFleetError(f"There is no namespace {namespace} for the {kind.name}.")
    return (kind, home) if kind and home else None


def manifests(cluster: Cluster, stack: GpuStack, namespace: str) -> list[tuple[Kind, Object]]:
    """One for each GPU resource that no profile of the site's own serves."""
    if not (found := place(cluster, namespace)):
        return []
    kind, home = found
    live = list(cluster.items(kind, home))
    theirs = [profile for profile in live if not is_ours(profile)]
    # A resource keeps its profile while it is briefly not allocatable, as during a restart of its plugin.
    ours = [name for profile in live if is_ours(profile) for name in _identifiers(profile)]
    return [
        (kind, _profile(kind, home, resource))
        for resource in sorted({*stack.resources, *filter(is_gpu_resource, ours)})
        if not any(_serves(profile, resource) for profile in theirs)
    ]
