"""The taint that keeps other pods off GPU nodes, and the tolerations that must come before it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...cluster.tolerations import tolerates
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.custom_resources import Change
from ...kube.diffs import object_diff
from ...kube.kinds import CLUSTER_POLICY, DEVICE_CONFIG, GPU_CLUSTER, NODE, Kind, Object
from ...kube.merging import APPEND, DELETE
from ...kube.objects import (
    annotations_of,
    dig,
    full_name,
    is_cordoned,
    is_ready,
    labels_of,
    lasting_taints,
    name_of,
    taints_of,
)
from ...kube.selectors import NODE_NAME, exact_labels, node_selector_terms
from .gpu_stack import GpuStack

TAINTS = {
    vendor: {"key": f"{vendor}.com/gpu", "value": "present", "effect": "NoSchedule"} for vendor in ("nvidia", "amd")
}
# On a Node, the key of the taint that the guard put there.
MARK = "gpufleet.openshift/tenancy-taint"
# These sections are off while absent, but the CRD's defaults would enable one that we add for a toleration.
AMD_SECTIONS_ON_BY_DEFAULT = ("driver", "devicePlugin")
AMD_FIELDS = (
    ("driver", "tolerations"),
    ("devicePlugin", "devicePluginTolerations"),
    ("devicePlugin", "nodeLabellerTolerations"),
    ("metricsExporter", "tolerations"),
    ("testRunner", "tolerations"),
    ("configManager", "configManagerTolerations"),
    ("draDriver", "tolerations"),
)


def toleration_for(vendor: str) -> Object:
    return {"key": TAINTS[vendor]["key"], "operator": "Exists", "effect": "NoSchedule"}


@dataclass(frozen=True)
class TolerationList:
    """Where an operator's resource lists tolerations for some operands."""

    kind: Kind
    item: Object
    section: str
    field: str
    vendor: str

    @property
    def id(self) -> str:
        namespace = self.item["metadata"].get("namespace", "")
        return "/".join([self.kind.name, namespace, name_of(self.item), self.section, self.field])

    @property
    def entries(self) -> list[Object]:
        return list(dig(self.item, "spec", self.section, self.field, default=()))

    @property
    def is_lacking(self) -> bool:
        # A ClusterPolicy's operands tolerate the taint until it lists tolerations of its own.
        return not tolerates(self.entries, TAINTS[self.vendor]) and (self.kind != CLUSTER_POLICY or bool(self.entries))

    @property
    def restarts_drivers(self) -> bool:
        return self.kind != GPU_CLUSTER and self.section in ("daemonsets", "driver")


def lists_in(kind: Kind, item: Object, schema: Object) -> Iterator[TolerationList]:
    """Those of a ClusterPolicy or a GPUCluster, or those of a DeviceConfig that its schema knows."""
    if kind in (CLUSTER_POLICY, GPU_CLUSTER):
        yield TolerationList(kind, item, "daemonsets", "tolerations", "nvidia")
    for section, field in AMD_FIELDS if kind == DEVICE_CONFIG else ():
        if section in AMD_SECTIONS_ON_BY_DEFAULT and dig(item, "spec", section) is None:
            continue
        if dig(schema, "properties", section, "properties", field) or "properties" not in schema:
            yield TolerationList(kind, item, section, field, "amd")


def toleration_lists(cluster: Cluster, stack: GpuStack, amd_schema: Object) -> Iterator[TolerationList]:
    """NFD's workers and the pods of an NVIDIADriver always tolerate the taint, whatever else they list."""
    if stack.policy:
        yield from lists_in(CLUSTER_POLICY, stack.policy, {})
    if stack.gpu_cluster:
        yield from lists_in(GPU_CLUSTER, stack.gpu_cluster, {})
    for config in cluster.items(DEVICE_CONFIG):
        yield from lists_in(DEVICE_CONFIG, config, amd_schema)


def toleration_changes(lists: Sequence[TolerationList], remove: bool = False) -> list[Change]:
    """One for each object."""
    changes: dict[tuple[Kind, str], Change] = {}
    for each in lists:
        change = changes.setdefault((each.kind, full_name(each.item)), Change(each.kind, each.item, {}, exists=True))
        entry = {**toleration_for(each.vendor), **(DELETE if remove else APPEND)}
        change.settings.setdefault(each.section, {})[each.field] = [entry]
    return list(changes.values())


def has_taint(node: Object, vendor: str) -> bool:
    """Any value counts, since the site's own taint has the same effect."""
    return any(t["key"] == TAINTS[vendor]["key"] and t["effect"] != "PreferNoSchedule" for t in taints_of(node))


def refuse_tainting_every_worker(stack: GpuStack, names: Sequence[str]) -> None:
    def takes_any_pod(node: Object) -> bool:
        return is_ready(node) and not is_cordoned(node) and not lasting_taints(node)

    if names and not any(takes_any_pod(node) for name, node in stack.nodes.items() if name not in names):
        raise GpuFleetError(
            "With the taint, no node would be left for pods that request no GPU. "
            "Turn it off with taint (in the role: gpu_tenancy_taint)."
        )


def _runs_on(pod_spec: Object, node: Object) -> bool:
    """Whether a DaemonSet with this template has a pod on the node as it is now."""
    labels = {**labels_of(node), NODE_NAME: name_of(node)}
    required = dig(pod_spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    return (
        exact_labels(pod_spec.get("nodeSelector")).matches(labels)
        and (not required or any(term.matches(labels) for term in node_selector_terms(required)))
        and all(tolerates(pod_spec.get("tolerations"), taint) for taint in lasting_taints(node))
    )


def blocked_daemon_sets(daemon_sets: Iterable[Object], stack: GpuStack, names: Sequence[str]) -> list[Object]:
    """The DaemonSets that run on one of these nodes and would get no new pod there."""
    return [
        item
        for item in daemon_sets
        for spec in [item["spec"]["template"]["spec"]]
        if any(
            not tolerates(spec.get("tolerations"), TAINTS[stack.vendors[name]]) and _runs_on(spec, stack.nodes[name])
            for name in names
        )
    ]


def _taint_patch(node: Object, vendor: str | None, given_keys: Collection[str]) -> Object:
    """With no vendor, takes off the guard's own taint and those of `given_keys`. Taint and mark change in one write."""
    keys = (annotations_of(node).get(MARK), *given_keys)
    taints = [
        t
        for t in taints_of(node)
        if not (t["key"] in keys and (t.get("value"), t["effect"]) == ("present", "NoSchedule"))
    ]
    return {
        "metadata": {"annotations": {MARK: TAINTS[vendor]["key"] if vendor else None}},
        "spec": {"taints": [*taints, *([TAINTS[vendor]] if vendor else [])]},
    }


def taint_diff(node: Object, vendor: str | None, given_keys: Collection[str] = ()) -> Object:
    return object_diff(NODE, node, {"taints": taints_of(node)}, _taint_patch(node, vendor, given_keys)["spec"])


def set_taint(cluster: Cluster, name: str, vendor: str | None, given_keys: Collection[str] = ()) -> None:
    cluster.update(NODE, name, None, lambda node: _taint_patch(node, vendor, given_keys))
