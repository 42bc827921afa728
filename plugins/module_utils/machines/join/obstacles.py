"""What about the cluster itself would keep a new machine from becoming a working node."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...kube.kinds import Object
from ...kube.objects import dig, name_of, taints_of
from .csr_rules import ExpectedNode, claimed_ips

UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
PLATFORMS_WITHOUT_PROVIDER = ("None", "BareMetal", "oVirt", "Libvirt", "EquinixMetal")
# Its machine is made by someone else, perhaps on the cluster's own platform.
MANUAL = "manual"


def is_hosted(infrastructure: Object | None) -> bool:
    return bool(dig(infrastructure, "status", "controlPlaneTopology") == "External")


def cloud_platform(infrastructure: Object) -> str | None:
    """The platform, if its kubelets depend on a cloud provider."""
    status = dig(infrastructure, "status", "platformStatus", default={})
    platform = status.get("type") or dig(infrastructure, "status", "platform") or "None"
    if platform == "External":
        return platform if dig(status, "external", "cloudControllerManager", "state") == "External" else None
    return None if platform in PLATFORMS_WITHOUT_PROVIDER else platform


def platform_of(infrastructure: Object) -> dict[str, Any]:
    """What a provider needs in order to make a machine that the cloud controller finds."""
    return {
        "type": cloud_platform(infrastructure) or "",
        "infrastructure_name": dig(infrastructure, "status", "infrastructureName", default=""),
        "spec": dig(infrastructure, "spec", "platformSpec", default={}),
    }


def awaits_cloud_provider(node: Object) -> bool:
    return any(taint["key"] == UNINITIALIZED for taint in taints_of(node))


def _platform_problem(infrastructure: Object) -> str | None:
    if is_hosted(infrastructure):
        return (
            "the cluster has a hosted control plane, whose nodes come from its NodePools. "
            "See `oc get nodepools -A` on the management cluster"
        )
    if platform := cloud_platform(infrastructure):
        return (
            f"the cluster has the platform {platform}, whose cloud provider keeps a machine that it does not know "
            f"tainted with {UNINITIALIZED}, or deletes its Node. See `oc get infrastructure cluster -o yaml`"
        )
    return None


def _families(ips: Iterable[str]) -> set[int]:
    return {ipaddress.ip_address(ip).version for ip in ips}


def _missing_families(new: Sequence[ExpectedNode], nodes: Iterable[Object]) -> Iterator[str]:
    dual = next((node for node in nodes if len(_families(claimed_ips(node, "InternalIP"))) == 2), None)
    for node in new:
        if dual and len(own := _families(node.ips)) == 1:
            yield (
                f"{node.name}: the cluster is dual-stack (see `oc get node {name_of(dual)} -o yaml`), so its "
                f"certificate will name an IPv{6 if 4 in own else 4} address too. Put that in gpu_node_extra_addresses."
            )


def join_obstacles(
    infrastructure: Object,
    nodes: Sequence[Object],
    expected: Iterable[ExpectedNode],
    providers: Mapping[str, str],
    platforms: Mapping[str, str],
) -> tuple[list[str], list[str]]:
    """Obstacles and warnings, for those of `expected` that are not Nodes yet. `platforms` says where each is made."""
    joined = set(map(name_of, nodes))
    new = [node for node in expected if node.name not in joined]
    problem = _platform_problem(infrastructure)
    if problem is None:
        return list(_missing_families(new, nodes)), []
    own = None if is_hosted(infrastructure) else cloud_platform(infrastructure)
    known = [node for node in new if own and platforms.get(node.name) == own]
    made = ", ".join(node.name for node in new if node not in known and providers.get(node.name) != MANUAL)
    manual = ", ".join(node.name for node in new if providers.get(node.name) == MANUAL)
    remedy = f"Make the machine with the platform's own tools, and set gpu_node_provider: {MANUAL} or existing."
    return (
        [*([f"{made} cannot join: {problem}. {remedy}"] if made else []), *_missing_families(known, nodes)],
        [f"{manual} must be made with the platform's own tools: {problem}."] if manual else [],
    )
