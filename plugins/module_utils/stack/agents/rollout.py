"""Checks whether an agent runs on all its nodes. It does not wait for a node that is down."""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import GpuFleetError
from ...kube.kinds import Object
from ...kube.objects import annotations_of, full_name, is_ready, is_terminating, labels_of, name_of, node_of
from ...kube.pod_state import trouble_of
from ...kube.waiter import Pending
from .manifests import KIND_LABEL, REVISION

FATAL_REASONS = ("InvalidImageName", "ImagePullBackOff")
CRASHES_TO_GIVE_UP = 3


def _lagging(daemon_set: Object, pods: Sequence[Object], nodes_up: set[str]) -> list[str]:
    status, where = daemon_set.get("status") or {}, f"-n {daemon_set['metadata']['namespace']}"
    if status.get("observedGeneration") != daemon_set["metadata"]["generation"]:
        return [f"{name_of(daemon_set)} is not yet seen by its controller"]
    revision = annotations_of(daemon_set["spec"]["template"]).get(REVISION)
    own = [pod for pod in pods if labels_of(pod).get(KIND_LABEL) == labels_of(daemon_set)[KIND_LABEL]]
    lagging = []
    if len({node_of(pod) for pod in own}) < status["desiredNumberScheduled"]:
        lagging.append(
            f"{name_of(daemon_set)} has {len(own)} of {status['desiredNumberScheduled']} pods "
            f"(`oc describe daemonset {name_of(daemon_set)} {where}` shows any refusal)"
        )
    # The controller counts the pods of these nodes as unavailable, and then replaces no other.
    down = sorted({node_of(pod) or "" for pod in own} - nodes_up)
    held_up = f" (nodes that are down, such as {down[0]}, count against maxUnavailable)" if down else ""
    for pod in (pod for pod in own if node_of(pod) in nodes_up):
        if annotations_of(pod).get(REVISION) != revision or is_terminating(pod):
            lagging.append(f"{name_of(pod)} on {node_of(pod)} is yet to be replaced{held_up}")
        elif not is_ready(pod):
            trouble = trouble_of(pod)
            if trouble and (trouble.reason in FATAL_REASONS or trouble.restarts >= CRASHES_TO_GIVE_UP):
                raise GpuFleetError(
                    f"The agent {full_name(pod)} on {node_of(pod)} does not start: {trouble}. "
                    f"See `oc describe pod {name_of(pod)} {where}`."
                )
            lagging.append(f"{name_of(pod)} on {node_of(pod)} is {trouble or 'not ready'}")
    return lagging


def judge_rollout(
    wanted: Sequence[Object], daemon_sets: Sequence[Object], pods: Sequence[Object], nodes: Sequence[Object]
) -> dict[str, int] | Pending:
    """Returns each DaemonSet's number of nodes once the rollout is complete."""
    seen = {name_of(item): item for item in daemon_sets}
    nodes_up = {name_of(node) for node in nodes if is_ready(node)}
    lagging = []
    for name in map(name_of, wanted):
        lagging += _lagging(seen[name], pods, nodes_up) if name in seen else [f"{name} is not there"]
    if lagging:
        return Pending("; ".join(lagging[:5]) + (f"; and {len(lagging) - 5} more" if len(lagging) > 5 else ""))
    return {name: seen[name]["status"]["desiredNumberScheduled"] for name in map(name_of, wanted)}
