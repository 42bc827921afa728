"""ResourceClaims: what they ask for, what they were given, and which ones a pod uses."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ..kinds import Object
from ..objects import dig, full_name
from .devices import DeviceId

# Kubernetes takes devices back only from claims that its scheduler has allocated.
SCHEDULERS_FINALIZER = "resource.kubernetes.io/delete-protection"
QUOTA_SUFFIX = ".deviceclass.resource.k8s.io/devices"
MAX_DEVICES = 32  # of one claim


class Request(NamedTuple):
    device_class: str
    selectors: tuple[str, ...]  # in CEL
    count_asked: int | None  # None for all that match
    is_admin: bool  # takes no device away from others, and may have one that is in use
    tolerations: tuple[Object, ...]
    asks_capacity: bool


class Grant(NamedTuple):
    request: str
    device: DeviceId
    is_admin: bool


@dataclass(frozen=True, eq=False)
class Claim:
    """A ResourceClaim, or what a template would make."""

    name: str  # with its namespace
    # For each request its alternatives, the preferred one first.
    requests: tuple[tuple[Request, ...], ...]
    has_constraints: bool
    is_allocated: bool = False
    grants: tuple[Grant, ...] = ()
    node: str = ""  # where its devices are, if on one node
    is_pinned: bool = False  # it keeps them even when no pod uses it
    is_deleted: bool = False

    @property
    def devices(self) -> list[DeviceId]:
        """Those that it takes away from other claims."""
        return [grant.device for grant in self.grants if not grant.is_admin]

    @property
    def quota_use(self) -> Counter[str]:
        """By class, as a ResourceQuota counts it: the most that it could get, whether or not it has it."""
        total: Counter[str] = Counter()
        for choices in self.requests:
            most: Counter[str] = Counter()
            for request in choices:
                most |= Counter({request.device_class: request.count_asked or MAX_DEVICES})
            total += most
        return total


class PodClaim(NamedTuple):
    """Both with their namespace. A claim from a template has no name until Kubernetes has made it."""

    name: str
    template: str


def cel_selectors(holder: Object) -> tuple[str, ...]:
    return tuple(dig(selector, "cel", "expression", default="") for selector in holder.get("selectors") or ())


def _request(fields: Object) -> Request:
    return Request(
        device_class=fields.get("deviceClassName", ""),
        selectors=cel_selectors(fields),
        count_asked=None if fields.get("allocationMode") == "All" else fields.get("count", 1),
        is_admin=bool(fields.get("adminAccess")),
        tolerations=tuple(fields.get("tolerations") or ()),
        asks_capacity=bool(fields.get("capacity")),
    )


def _grant(result: Object) -> Grant:
    device = DeviceId(result["driver"], result["pool"], result["device"])
    return Grant(result["request"].partition("/")[0], device, bool(result.get("adminAccess")))


def _allocated_node(allocation: Object) -> str:
    terms = dig(allocation, "nodeSelector", "nodeSelectorTerms", default=())
    names = [name for term in terms for field in term.get("matchFields") or () for name in field.get("values") or ()]
    return str(names[0]) if len(names) == 1 else ""


def parse_claim(item: Object) -> Claim:
    """Also takes a ResourceClaimTemplate."""
    spec = item["spec"].get("spec", item["spec"])
    allocation = dig(item, "status", "allocation")
    return Claim(
        name=full_name(item),
        requests=tuple(
            # Until v1beta2 a request held the fields of `exactly` itself.
            tuple(map(_request, request.get("firstAvailable") or [request.get("exactly") or request]))
            for request in dig(spec, "devices", "requests", default=())
        ),
        has_constraints=bool(dig(spec, "devices", "constraints")),
        is_allocated=allocation is not None,
        grants=tuple(map(_grant, dig(allocation, "devices", "results", default=()))),
        node=_allocated_node(allocation or {}),
        is_pinned=SCHEDULERS_FINALIZER not in (item["metadata"].get("finalizers") or ())
        or any(user["resource"] != "pods" for user in dig(item, "status", "reservedFor", default=())),
        is_deleted="deletionTimestamp" in item["metadata"],
    )


def claimed_resources(pod: Object) -> tuple[str, ...]:
    """The resources, such as nvidia.com/gpu, for which the scheduler has made a claim of a class that stands in."""
    mappings = dig(pod, "status", "extendedResourceClaimStatus", "requestMappings", default=())
    return tuple(mapping["resourceName"] for mapping in mappings)


def claims_of(pod: Object, namespace: str = "") -> list[PodClaim]:
    """The one for `claimed_resources` comes last. A pod template needs `namespace`."""
    # This is asked of every pod of a cluster, so the usual answer takes no call.
    entries = (pod.get("spec") or {}).get("resourceClaims") or ()
    if not entries and "extendedResourceClaimStatus" not in (pod.get("status") or ()):
        return []
    for_resources = dig(pod, "status", "extendedResourceClaimStatus", "resourceClaimName")

    def in_namespace(name: str | None) -> str:
        return f"{namespace or pod['metadata']['namespace']}/{name}" if name else ""

    statuses = dig(pod, "status", "resourceClaimStatuses", default=())
    made = {status["name"]: status.get("resourceClaimName") for status in statuses}
    named = [
        PodClaim(
            in_namespace(entry.get("resourceClaimName") or made.get(entry["name"])),
            in_namespace(entry.get("resourceClaimTemplateName")),
        )
        for entry in entries
    ]
    return [*named, PodClaim(in_namespace(for_resources), "")] if for_resources else named
