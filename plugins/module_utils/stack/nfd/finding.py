"""Finds a cluster's GPU nodes, once Node Feature Discovery has looked at every node that it is going to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...gpu.node_labels import VENDORS, nfd_features, possible_gpu_labels
from ...gpu.node_reader import managed_vendors, read_gpu_node
from ...gpu.pci_scan import scanned_label
from ...kube.client import ApiError, Cluster
from ...kube.kinds import DAEMON_SET, NFD_INSTANCE, NODE, POD, Object
from ...kube.objects import dig, is_control_plane, is_ready, is_terminating, labels_of, name_of, taints_of
from ...kube.waiter import Pending, WaitTimeout, Watch, wait_for
from ...wording import listing
from ..nvidia.labels import DEPLOY_OPERANDS
from ..tenancy.gpu_stack import serves_vms
from .labelled import ScanWait

WORKER = "nfd-worker"
SCALING_DOWN = "ToBeDeletedByClusterAutoscaler"


@dataclass
class Coverage:
    """Names of the nodes that NFD has not labelled: it still will, or it has no worker there."""

    awaited: list[str] = field(default_factory=list)
    uncovered: list[str] = field(default_factory=list)


def _has_started_workers(daemon_set: Object, pods: Sequence[Object]) -> bool:
    status = daemon_set.get("status") or {}
    is_current = status.get("observedGeneration", 0) >= daemon_set["metadata"].get("generation", 1)
    return is_current and len(pods) >= status.get("desiredNumberScheduled", 0)


def _can_run_workloads(node: Object) -> bool:
    labels = labels_of(node)
    is_worker = not is_control_plane(node) or "node-role.kubernetes.io/worker" in labels
    return is_worker and is_ready(node) and labels.get("kubernetes.io/os", "linux") == "linux"


def coverage(
    nodes: Sequence[Object],
    instances: Sequence[Object],
    daemon_sets: Sequence[Object],
    pods: Sequence[Object],
    scans: ScanWait,
) -> Coverage:
    """Without an instance or a DaemonSet of NFD, nothing is going to label a node."""
    is_starting = bool(instances and not daemon_sets) or not all(_has_started_workers(own, pods) for own in daemon_sets)
    with_worker = {dig(pod, "spec", "nodeName") for pod in pods}
    # A DaemonSet's pod has its node only once the scheduler has bound it.
    is_starting = is_starting or None in with_worker
    found = Coverage()
    for node in filter(_can_run_workloads, nodes):
        if (is_starting or name_of(node) in with_worker) and (not nfd_features(node) or scans.is_pending(node)):
            found.awaited.append(name_of(node))
        elif not nfd_features(node):
            found.uncovered.append(name_of(node))
    return found


def _why_passed_over(node: Object) -> str:
    if serves_vms(node):
        return "its cards are set aside for virtual machines"
    if labels_of(node).get(DEPLOY_OPERANDS) == "false":
        return f"it has the label {DEPLOY_OPERANDS}=false"
    if is_terminating(node) or any(taint["key"] == SCALING_DOWN for taint in taints_of(node)):
        return "it is being deleted"
    return ""


def _may_yet_show_gpu(node: Object, catalogue: Catalogue) -> bool:
    """An adopted NFD shows a card of AMD's only once it has our rule."""
    is_scanned = all(scanned_label(vendor) in labels_of(node) for vendor in VENDORS)
    return not is_scanned and bool(possible_gpu_labels(node, True, catalogue))


def _cards(node: Object, vendor: str, catalogue: Catalogue) -> dict[str, Any]:
    gpus = read_gpu_node(node, catalogue, vendor)
    return {"name": gpus.name, "vendor": vendor, "model": gpus.model, "gpu_count": gpus.physical_count}


def _wait_for_labels(cluster: Cluster, selector: str | None, timeout: float) -> tuple[list[Object], Coverage]:
    last: list[tuple[list[Object], Coverage]] = []
    scans = ScanWait(cluster)

    def judge(nodes: list[Object], instances: list[Object], sets: list[Object], pods: list[Object]) -> bool | Pending:
        last[:] = [(nodes, coverage(nodes, instances, sets, pods, scans))]
        awaited = last[0][1].awaited
        return Pending(f"not yet on {listing(awaited)}") if awaited else True

    watches = [
        Watch(NODE, label_selector=selector),
        Watch(NFD_INSTANCE),
        Watch(DAEMON_SET, field_selector=f"metadata.name={WORKER}"),
        Watch(POD, label_selector=f"app={WORKER}"),
    ]
    try:
        wait_for(cluster, "NFD's labels", watches, judge, timeout)
    except WaitTimeout:
        if not last:
            raise
    except ApiError as error:
        if error.status != 400 or not selector:
            raise
        raise GpuFleetError(
            f"stack_node_selector is {selector!r:.200}. Write it as for `oc get nodes -l`, such as zone=a. {error}"
        ) from None
    return last[0]


def find_gpu_nodes(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    selector, catalogue = (params["label_selector"] or "").strip() or None, Catalogue(params["catalogue"])
    nodes, seen = _wait_for_labels(cluster, selector, 0 if check_mode else params["wait_timeout"])
    everyone = list(cluster.items(NODE)) if selector else []
    vendors, chosen = managed_vendors([*everyone, *nodes]), set(map(name_of, nodes))
    advice = "See `oc get pods -A -o wide -l app=nfd-worker`."
    found, warnings, without_gpu = [], [], []
    unknown = {*seen.uncovered, *(seen.awaited if check_mode else ())}
    for node in sorted(nodes, key=name_of):
        name = name_of(node)
        if name in seen.awaited and not check_mode:
            reason = f"NFD has not labelled {name} within {params['wait_timeout']} s, so its cards are unknown."
            found.append({"name": name, "ok": False, "reason": f"{reason} {advice}"})
        elif name not in vendors and check_mode and _may_yet_show_gpu(node, catalogue):
            unknown.add(name)
        elif name not in vendors:
            without_gpu += [name] if nfd_features(node) and name not in unknown else []
            if labels := possible_gpu_labels(node, False, catalogue):
                warnings.append(
                    f"{name} is left out: no operator knows {listing(labels)}. If that is a GPU, add its device id "
                    "to gpu_catalogue."
                )
        elif why := _why_passed_over(node):
            warnings.append(f"{name} is left out: {why}.")
        else:
            reason = "" if is_ready(node) else f"{name} has a GPU and is not Ready. See `oc describe node {name}`."
            found.append({**_cards(node, vendors[name], catalogue), "ok": not reason, "reason": reason})
    others = [_cards(node, vendors[name], catalogue) for node in everyone if (name := name_of(node)) in vendors]
    return {
        "nodes": found,
        "others": [node for node in others if node["name"] not in chosen],
        "unseen": sorted(unknown - vendors.keys()),
        "without_gpu": without_gpu,
        "selected": len(nodes),
        "warnings": warnings,
    }
