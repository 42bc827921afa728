"""Follows a driver upgrade node by node."""

from __future__ import annotations

import functools
import time
from collections.abc import Collection, Mapping, Sequence

from ..kube.client import Cluster
from ..kube.kinds import CLUSTER_POLICY, NODE, NVIDIA_DRIVER, POD, Object
from ..kube.node_wait import NodeState, Outcome, Waiting, judging_nodes, wait_for_nodes
from ..kube.objects import dig, last_written, name_of, timestamp
from ..kube.pod_state import log_tail
from ..kube.waiter import Watch
from ..olm.config import oldest
from ..proof.node_gpus import offering_of
from .allocatable import gpu_state, is_driver, operands_on
from .driver_rules import version_numbers
from .labels import UPGRADE_DONE, UPGRADE_FAILED, UPGRADE_QUEUED, UPGRADE_STATE, upgrade_state

# Seconds in which the operator, even a new one, marks the nodes whose driver pods it will replace.
OPERATOR_ACTS_WITHIN = 120


def default_driver_image(csv: Object) -> str:
    deployments = dig(csv, "spec", "install", "spec", "deployments", default=())
    containers = [c for d in deployments for c in dig(d, "spec", "template", "spec", "containers", default=())]
    return next((e.get("value", "") for c in containers for e in c.get("env", ()) if e["name"] == "DRIVER_IMAGE"), "")


def _runs(node: Object, pods: Sequence[Object], wanted: str) -> bool:
    """`wanted` is a version, a digest or an image. Until it runs, `upgrade-done` is the last upgrade's."""
    if "/" not in wanted and len(version_numbers(wanted)) == 3:
        return offering_of(node).driver == wanted
    return any(
        wanted in container["image"] for pod in filter(is_driver, pods) for container in pod["spec"]["containers"]
    )


def driver_pod_uids(cluster: Cluster, namespace: str) -> set[str]:
    return {pod["metadata"]["uid"] for pod in cluster.items(POD, namespace) if is_driver(pod)}


def recently_outdated_pod_uids(cluster: Cluster, csv: Object) -> set[str]:
    """The driver pods from before a change, to the operator or to a spec, on which it may not have acted yet.

    This is how a rerun knows what a killed run had set in motion.
    """
    specs = [*cluster.items(CLUSTER_POLICY), *cluster.items(NVIDIA_DRIVER)]
    operator_since = dig(csv, "status", "lastTransitionTime") or csv["metadata"]["creationTimestamp"]
    changed = max([operator_since, *(last_written(item, "spec") for item in specs)])
    if changed < timestamp(time.time() - OPERATOR_ACTS_WITHIN):
        return set()
    pods = filter(is_driver, cluster.items(POD, csv["metadata"]["namespace"]))
    return {pod["metadata"]["uid"] for pod in pods if pod["metadata"]["creationTimestamp"] < changed}


def wait_for_drivers(
    cluster: Cluster, wanted: Mapping[str, str], namespace: str, timeout: float, outgoing: Collection[str] = ()
) -> dict[str, Outcome]:
    """`outgoing`: driver pods that may have the wanted version already, and will still restart."""
    left_alone_from = time.monotonic() + min(OPERATOR_ACTS_WITHIN, timeout / 2)

    def state_of(node: Object, all_pods: Sequence[Object], policies: Sequence[Object]) -> NodeState:
        name, stage = name_of(node), upgrade_state(node)
        pods = operands_on(name, all_pods)
        health = gpu_state(node, None, pods, oldest(policies), functools.partial(log_tail, cluster))
        if stage == UPGRADE_FAILED:
            cause = health.reason if isinstance(health, Outcome) and not health.ok else "Read its driver pod's log."
            return Outcome(False, f"The driver upgrade failed on {name}, which stays cordoned. {cause}")
        is_due = time.monotonic() < left_alone_from and any(pod["metadata"]["uid"] in outgoing for pod in pods)
        if stage != UPGRADE_DONE or is_due or not _runs(node, pods, wanted[name]):
            seen = stage if stage != UPGRADE_DONE else "its upgrade has not begun"
            return Waiting(seen, f"See `oc get nodes -L {UPGRADE_STATE}` and the gpu-operator's log.")
        return health

    def judge(names: Sequence[str], nodes: list[Object], *lists: list[Object]) -> dict[str, NodeState]:
        states = judging_nodes(state_of)(names, nodes, *lists)
        # A failed node takes up the room for unavailable ones, so those in the queue would wait for ever.
        failed = [name_of(node) for node in nodes if upgrade_state(node) == UPGRADE_FAILED]
        held = Outcome(False, f"Not upgraded, since the upgrade failed on {', '.join(failed)}.")
        queued = [name for name, state in states.items() if isinstance(state, Waiting) and state.seen == UPGRADE_QUEUED]
        return states | dict.fromkeys(queued, held) if failed else states

    watches = [Watch(NODE), Watch(POD, namespace), Watch(CLUSTER_POLICY)]
    return wait_for_nodes(cluster, "the driver upgrade", list(wanted), watches, judge, timeout)
