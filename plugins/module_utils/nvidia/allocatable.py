"""Does an NVIDIA node offer the GPUs it should? A ClusterPolicy is `ready` even with none, so it is no proof."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Callable

from ..kube.client import Cluster
from ..kube.kinds import CLUSTER_POLICY, NODE, POD, Object
from ..kube.node_wait import NodeState, Outcome, Waiting, judging_nodes, wait_for_nodes
from ..kube.objects import dig, full_name, is_ready, labels_of, name_of, taints_of, true_condition
from ..kube.pod_state import log_tail, trouble_of
from ..kube.quantities import has_finished
from ..kube.waiter import Watch
from ..olm.config import oldest
from ..proof.node_gpus import labelled_vendors, offering_of
from .labels import DEPLOY_OPERANDS, opts_out
from .sharing_rules import WHOLE_GPU

VALIDATOR, FEATURE_DISCOVERY = "nvidia-operator-validator", "gpu-feature-discovery"
# Other operands crash until the driver is up, and recover. A driver that has failed this often will not.
DRIVER_RESTARTS = 3
LogReader = Callable[[Object, "str | None"], str]


def _app(pod: Object) -> str:
    return labels_of(pod).get("app", "")


def is_driver(pod: Object) -> bool:
    return _app(pod).startswith(("nvidia-driver-daemonset", "nvidia-gpu-driver"))


def operands_on(node: str, pods: Sequence[Object]) -> list[Object]:
    own = (pod for pod in pods if pod["spec"].get("nodeName") == node and not has_finished(pod))
    return [pod for pod in own if _app(pod).startswith(("nvidia-", FEATURE_DISCOVERY))]


def _no_operands(node: Object, policy: Object | None) -> NodeState:
    name = name_of(node)
    if policy is None:
        return Outcome(False, "There is no ClusterPolicy, so nothing installs the driver. See `oc get clusterpolicy`.")
    if opts_out(node):
        return Outcome(False, f"Node {name} opts out with the label {DEPLOY_OPERANDS}=false.")
    said = true_condition(policy, "Error") or true_condition(policy, "Ready") or {}
    state = " ".join(
        [dig(policy, "status", "state", default="new"), *filter(None, map(said.get, ("reason", "message")))]
    )
    taints = [taint["key"] for taint in taints_of(node) if taint["effect"] != "PreferNoSchedule"]
    if "nvidia" not in labelled_vendors(node):
        advice = "The node has no NVIDIA PCI label from NFD, so the operator ignores it."
    elif taints:
        advice = f"Check that the ClusterPolicy's daemonsets.tolerations cover the taints {', '.join(taints)}."
    else:
        advice = "Read the log of the gpu-operator Deployment."
    return Waiting(f"no pod of the GPU Operator is on it; ClusterPolicy {name_of(policy)} is {state}", advice)


def _operand_state(pods: Sequence[Object], read_log: LogReader) -> NodeState | None:
    """What the first operand that is not ready is doing. The others all wait for the driver, so it comes first."""
    unready = sorted((pod for pod in pods if not is_ready(pod)), key=lambda pod: (not is_driver(pod), name_of(pod)))
    for pod in unready:
        trouble = trouble_of(pod)
        if trouble and trouble.reason == "InvalidImageName":
            return Outcome(False, f"Pod {full_name(pod)} has {trouble}. Set repository, image and version together.")
        if trouble and is_driver(pod) and trouble.restarts >= DRIVER_RESTARTS:
            log = read_log(pod, trouble.container)
            return Outcome(False, f"The driver pod {full_name(pod)} is in {trouble}. Its log ends: {log}")
    if not unready:
        return None
    pod = unready[0]
    advice = f"See `oc describe pod -n {pod['metadata']['namespace']} {name_of(pod)}` and its logs."
    return Waiting(f"{_app(pod) or name_of(pod)} is {trouble_of(pod) or 'starting'}", advice)


def gpu_state(
    node: Object, wanted: int | None, pods: Sequence[Object], policy: Object | None, read_log: LogReader
) -> NodeState:
    """`pods` are the GPU Operator's on this node; `wanted` is the number of cards, if known."""
    gpus, name = offering_of(node), name_of(node)
    if wanted and gpus.cards not in (None, wanted):
        return Outcome(
            False,
            f"The driver on {name} sees {gpus.cards} GPUs, not {wanted}. Compare gpu_node_gpus with "
            f"`oc debug node/{name} -- chroot /host lspci -d 10de:`.",
        )
    whole = gpus.allocatable.get(WHOLE_GPU, 0)
    enough = whole == wanted if wanted and not gpus.divided else bool(gpus.allocatable)
    validated = any(_app(pod) == VALIDATOR and is_ready(pod) for pod in pods)
    described = gpus.driver is not None or not any(_app(pod) == FEATURE_DISCOVERY for pod in pods)
    if enough and validated and described:
        return Outcome(True, "its GPUs are allocatable", gpus.as_data())
    if not pods:
        return _no_operands(node, policy)
    if enough:
        waiting = Waiting("its GPUs are allocatable, but not yet validated and labelled")
    else:
        waiting = Waiting(
            f"{whole} of {wanted or 'its'} GPUs are allocatable",
            "The device plugin withholds a card that it finds unhealthy: read its log.",
        )
    return _operand_state(pods, read_log) or waiting


def wait_until_allocatable(
    cluster: Cluster, wanted: Mapping[str, int | None], namespace: str, timeout: float
) -> dict[str, Outcome]:
    def state_of(node: Object, pods: list[Object], policies: list[Object]) -> NodeState:
        name, read_log = name_of(node), functools.partial(log_tail, cluster)
        return gpu_state(node, wanted[name], operands_on(name, pods), oldest(policies), read_log)

    watches = [Watch(NODE), Watch(POD, namespace), Watch(CLUSTER_POLICY)]
    return wait_for_nodes(cluster, "the GPUs", list(wanted), watches, judging_nodes(state_of), timeout)
