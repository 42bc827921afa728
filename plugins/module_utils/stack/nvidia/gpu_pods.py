"""Evicts GPU pods from nodes. Neither the MIG manager nor a replaced driver pod does that."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ...cluster.drain.forecast import DrainQueue, Plan
from ...cluster.drain.request import forecast_plans
from ...cluster.eviction import Evictor, must_leave
from ...errors import GpuFleetError
from ...gpu.dra import DraGpus
from ...gpu.pods import gpu_requests, uses_gpu
from ...kube.client import Cluster
from ...kube.kinds import NODE, Object
from ...kube.node_wait import NodeState, Outcome
from ...kube.objects import annotations_of, controller_of, dig, full_name, is_cordoned
from ...kube.version import numbers_of
from ...wording import listing

# Marks a node that we cordoned, so that the next run can uncordon it if this one is killed.
CORDONED_FOR = "gpufleet.openshift/cordoned-for"
FIRST_TO_EVICT_CLAIMANTS = (26, 7)


def drain_obstacles(pod: Object, allowed: Object | None = None) -> list[str]:
    """Why `oc adm drain` would refuse this pod. `allowed` has an upgrade policy's `force` and `deleteEmptyDir`."""
    volumes = [volume["name"] for volume in dig(pod, "spec", "volumes", default=()) if "emptyDir" in volume]
    found = {
        "force": not controller_of(pod) and "has no controller",
        "deleteEmptyDir": bool(volumes) and f"has the emptyDir {listing(volumes)}",
    }
    return [loss for switch, loss in found.items() if loss and not dig(allowed, switch)]


def eviction_refusals(
    pods: Iterable[Object], has_consent: bool, role: str, allowed: Object | None = None
) -> Iterator[str]:
    """`pods` are those that must leave one node."""
    for pod in pods:
        where = f"{full_name(pod)} on {pod['spec']['nodeName']}"
        if controller_of(pod).get("kind") == "DaemonSet":
            yield f"{where} uses a GPU, and its DaemonSet would bring it back. Take it off the node first."
        elif not has_consent and (lost := drain_obstacles(pod, allowed)):
            yield (
                f"{where} {' and '.join(lost)}, so evicting it loses work for good. Wait for its end, or consent for "
                f"that node with force_eviction (in the role: {role}_force_eviction)."
            )


def refuse_claimants(cluster: Cluster, pods: Iterable[Object], operator_version: str) -> None:
    """`pods` are those that the operator is to evict. An older one leaves any that has its GPU by a claim."""
    if not operator_version or numbers_of(operator_version) >= FIRST_TO_EVICT_CLAIMANTS:
        return
    dra = DraGpus.of(cluster)
    claiming = (pod for pod in pods if pod["spec"].get("resourceClaims") and not gpu_requests(pod))
    if names := [full_name(pod) for pod in claiming if dra.readable.held_by(pod)]:
        raise GpuFleetError(
            f"GPU Operator {operator_version} evicts no pod that has its GPU by a claim, so the old driver could not "
            f"be unloaded. End {listing(names)} first."
        )


def refuse_blocked(cluster: Cluster, leaving: Mapping[str, Sequence[Object]], at_once: bool) -> None:
    """`leaving` are the pods to evict, by node. Budgets that block only other pods are ignored."""
    names = {full_name(pod) for pods in leaving.values() for pod in pods}
    plan = Plan([DrainQueue(list(leaving), len(leaving) if at_once else 1)], nodes_return=True)
    blockers = [
        f"{node.name}: {blocker.message} {blocker.remedy}".strip()
        for node in (forecast_plans(cluster, list(cluster.items(NODE)), [plan]) if names else ())
        for blocker in node.blockers
        if blocker.pod is None or blocker.pod in names
    ]
    if blockers:
        raise GpuFleetError("\n".join(["The eviction would hang, or may:", *blockers]))


class _PlannedEvictor(Evictor):
    """Evicts the GPU pods, or all pods of `whole_nodes`, but none that would lose data without consent."""

    def __init__(self, cluster: Cluster, forced: Collection[str], whole_nodes: Collection[str]) -> None:
        super().__init__(cluster, ())
        self._forced, self._whole_nodes = forced, whole_nodes

    def _round(self, name: str, pods: list[Object]) -> NodeState:
        dra = DraGpus.of(self._cluster)
        leaving = [pod for pod in pods if name in self._whole_nodes or uses_gpu(pod, dra)]
        # This pod started after the plan was made.
        late = [pod for pod in leaving if must_leave(pod) and drain_obstacles(pod) and name not in self._forced]
        if late:
            return Outcome(
                False, f"{full_name(late[0])} on {name} {' and '.join(drain_obstacles(late[0]))}. Run this again."
            )
        return super()._round(name, leaving)


def evict(
    cluster: Cluster, nodes: Sequence[str], forced: Collection[str], timeout: float, whole_nodes: Collection[str] = ()
) -> dict[str, str]:
    """Returns, by node, why its pods have not gone."""
    outcomes = _PlannedEvictor(cluster, forced, whole_nodes).drain(nodes, timeout) if nodes else {}
    return {name: outcome.reason for name, outcome in outcomes.items() if not outcome.ok}


def is_cordoned_for(node: Object, purpose: str) -> bool:
    return annotations_of(node).get(CORDONED_FOR) == purpose


def cordon(cluster: Cluster, nodes: Iterable[str], purpose: str) -> None:
    """A node that someone else has cordoned is not marked, and so stays cordoned."""
    patch = {"metadata": {"annotations": {CORDONED_FOR: purpose}}, "spec": {"unschedulable": True}}
    for name in nodes:
        cluster.update(NODE, name, None, lambda node: {} if is_cordoned(node) else patch)


def uncordon(cluster: Cluster, nodes: Iterable[str], purpose: str) -> None:
    patch = {"metadata": {"annotations": {CORDONED_FOR: None}}, "spec": {"unschedulable": None}}
    for name in nodes:
        cluster.update(NODE, name, None, lambda node: patch if is_cordoned_for(node, purpose) else {})
