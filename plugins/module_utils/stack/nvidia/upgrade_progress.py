"""Follows a driver upgrade node by node."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence

from ...gpu.node_reader import read_gpu_node
from ...kube.client import Cluster
from ...kube.custom_resources import oldest
from ...kube.kinds import CLUSTER_POLICY, NVIDIA_DRIVER, POD, Object
from ...kube.node_wait import NodeState, Outcome, Waiting, judging_nodes, wait_for_nodes
from ...kube.objects import dig, last_written, name_of, timestamp
from ...kube.pod_state import log_tail
from .allocatable import gpu_state, held_by_failures, is_driver, operand_watches, operands_on, upgrade_failure
from .labels import UPGRADE_DONE, UPGRADE_FAILED, UPGRADE_QUEUED, UPGRADE_STATE, upgrade_state

# Seconds in which the operator, even a new one, marks the nodes whose driver pods it will replace.
OPERATOR_ACTS_WITHIN = 120


def has_image(driver_pods: Iterable[Object], version: str) -> bool:
    """`version` is the start of a tag, or a digest."""
    return any(version in c["image"] for pod in driver_pods for c in dig(pod, "spec", "containers", default=()))


def _runs(node: Object, driver_pods: Sequence[Object], wanted: str) -> bool:
    """Until the new driver runs, `upgrade-done` is the last upgrade's. GPU Feature Discovery has the version."""
    loaded = read_gpu_node(node).driver_version
    if loaded and re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", wanted):
        return loaded == wanted
    return has_image(driver_pods, wanted)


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

    def state_of(
        node: Object,
        all_pods: list[Object],
        policies: list[Object],
        resources: list[Object],
        slices: list[Object] | None = None,
    ) -> NodeState:
        name, stage = name_of(node), upgrade_state(node)
        pods = operands_on(name, all_pods)
        drivers = list(filter(is_driver, pods))
        health = gpu_state(node, None, pods, oldest(policies), functools.partial(log_tail, cluster), resources, slices)
        if stage == UPGRADE_FAILED:
            return upgrade_failure(node, health)
        is_outgoing = any(pod["metadata"]["uid"] in outgoing for pod in drivers)
        is_well = isinstance(health, Outcome) and health.ok
        # The operator gives up on a crashing driver only after ten restarts, and never on an image that it cannot pull.
        if (
            stage != UPGRADE_QUEUED
            and not (is_well or is_outgoing)
            and (not drivers or has_image(drivers, wanted[name]))
        ):
            return health
        is_due = is_outgoing and time.monotonic() < left_alone_from
        if stage != UPGRADE_DONE or is_due or not _runs(node, drivers, wanted[name]):
            seen = stage if stage != UPGRADE_DONE else "its upgrade has not begun"
            return Waiting(seen, f"See `oc get nodes -L {UPGRADE_STATE}` and the gpu-operator's log.")
        return health

    def judge(names: Sequence[str], nodes: list[Object], *lists: list[Object]) -> dict[str, NodeState]:
        return held_by_failures(judging_nodes(state_of)(names, nodes, *lists), nodes)

    watches = operand_watches(cluster, namespace)
    return wait_for_nodes(cluster, "the driver upgrade", list(wanted), watches, judge, timeout)
