"""Does an NVIDIA node offer the GPUs it should? A ClusterPolicy is `ready` even with none, so it is no proof."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Callable

from ...gpu.node_labels import WHOLE_GPU, labelled_vendors
from ...gpu.node_reader import read_gpu_node
from ...kube.client import Cluster
from ...kube.custom_resources import oldest
from ...kube.kinds import GPU_CLUSTER, NODE, NVIDIA_DRIVER, POD, RESOURCE_SLICE, Object
from ...kube.node_wait import GiveUp, NodeState, Outcome, Waiting, judging_nodes, wait_for_nodes
from ...kube.objects import dig, full_name, is_ready, labels_of, name_of, taints_of, true_condition
from ...kube.pod_state import Trouble, log_tail, trouble_of
from ...kube.quantities import has_finished
from ...kube.waiter import Watch
from ..dra import NvidiaSetup, as_policy, devices_on, kind_of
from .driver_specs import driver_for, render_problems, specs_by_name
from .labels import (
    DEPLOY_OPERANDS,
    UPGRADE_DONE,
    UPGRADE_FAILED,
    UPGRADE_QUEUED,
    UPGRADE_STATE,
    opts_out,
    takes_driver,
    takes_upgrades,
    upgrade_state,
)
from .mig_manager import MIG_LABEL, MIG_STATE, left_paused

VALIDATOR, FEATURE_DISCOVERY = "nvidia-operator-validator", "gpu-feature-discovery"
DEVICE_PLUGIN = "nvidia-device-plugin-daemonset"
# Other operands crash until the driver is up, and recover. A driver that has failed this often will not.
DRIVER_RESTARTS = 3
SIDECARS = ("nvidia-peermem-ctr", "nvidia-fs-ctr", "nvidia-gdrcopy-ctr")
LogReader = Callable[[Object, "str | None"], str]


def _app(pod: Object) -> str:
    return labels_of(pod).get("app", "")


def is_driver(pod: Object) -> bool:
    return _app(pod).startswith(("nvidia-driver-daemonset", "nvidia-gpu-driver", "nvidia-vgpu-driver"))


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
        advice = f"Check that the {kind_of(policy).name}'s daemonsets.tolerations cover the taints {', '.join(taints)}."
    else:
        advice = "Read the log of the gpu-operator Deployment."
    return Waiting(f"no pod of the GPU Operator is on it; {kind_of(policy).name} {name_of(policy)} is {state}", advice)


def reconcile_error(resource: Object) -> str:
    """An NVIDIADriver's `state` does not change when rendering fails, so only the condition shows the error."""
    error = true_condition(resource, "Error") or {}
    return (
        str(error.get("message", "")) if error.get("reason") in ("ReconcileFailed", "ConflictingNodeSelector") else ""
    )


def missing_driver(node: Object, policy: Object | None, resources: Sequence[Object]) -> NodeState | None:
    """Why a node has no driver pod. None if it should have none."""
    spec = dig(policy, "spec", default={})
    driver = driver_for(labels_of(node), spec, specs_by_name(resources))
    if policy is None or not takes_driver(node) or not dig(spec, "driver", "enabled", default=True):
        return None
    if driver is None:
        return Waiting("no NVIDIADriver selects it", "Run site.yml, or see `oc get nvidiadrivers -o yaml`.")
    source = f"NVIDIADriver {driver.resource}" if driver.resource else f"ClusterPolicy {name_of(policy)}"
    if problems := list(render_problems(driver)):
        return Outcome(False, f"The operator can make no driver pod of {source}: {'; '.join(problems)}.")
    # The error may be temporary, or left from the previous spec.
    error = reconcile_error(next((item for item in resources if name_of(item) == driver.resource), policy))
    advice = "Check that its tolerations cover the node's taints, and read the log of the gpu-operator Deployment."
    return Waiting(f"it has no driver pod from {source}" + (f", which says: {error}" if error else ""), advice)


def upgrade_failure(node: Object, health: NodeState) -> Outcome:
    cause = (
        health.reason
        if isinstance(health, Outcome) and not health.ok
        else f"A GPU pod may not have left: see `oc get events --field-selector involvedObject.name={name_of(node)}`."
    )
    return Outcome(
        False,
        f"The driver upgrade failed on {name_of(node)}, which stays cordoned. {cause} Remove the cause or name the "
        "former driver, and run this again with nvidia_operator_restart_drivers.",
    )


def held_by_failures(states: dict[str, NodeState], nodes: Sequence[Object]) -> dict[str, NodeState]:
    """A failed node counts against maxUnavailable, so the queued nodes would wait for ever."""
    failed = [name_of(node) for node in nodes if upgrade_state(node) == UPGRADE_FAILED]
    held = Outcome(False, f"Not upgraded, since the upgrade failed on {', '.join(failed)}.")
    queued = [name for name, state in states.items() if isinstance(state, Waiting) and state.seen == UPGRADE_QUEUED]
    return states | dict.fromkeys(queued, held) if failed else states


def _awaits_module(pod: Object, trouble: Trouble) -> bool:
    """The driver pod's sidecars may crash until its own container has loaded the module."""
    statuses = dig(pod, "status", "containerStatuses", default=())
    is_loading = any(
        own["name"] == "nvidia-driver-ctr" and "running" in own.get("state", {}) and not own.get("ready")
        for own in statuses
    )
    return is_loading and trouble.container in SIDECARS


def _operand_state(pods: Sequence[Object], read_log: LogReader) -> NodeState | None:
    """What the first operand that is not ready is doing. The others all wait for the driver, so it comes first."""
    unready = sorted((pod for pod in pods if not is_ready(pod)), key=lambda pod: (not is_driver(pod), name_of(pod)))
    for pod in unready:
        trouble = trouble_of(pod)
        if trouble and trouble.reason == "InvalidImageName":
            return Outcome(False, f"Pod {full_name(pod)} has {trouble}. Set repository, image and version together.")
        if trouble and is_driver(pod) and trouble.restarts >= DRIVER_RESTARTS and not _awaits_module(pod, trouble):
            log = read_log(pod, trouble.container)
            return Outcome(False, f"The driver pod {full_name(pod)} is in {trouble}. Its log says: {log}")
    if not unready:
        return None
    pod = unready[0]
    advice = f"See `oc describe pod -n {pod['metadata']['namespace']} {name_of(pod)}` and its logs."
    return Waiting(f"{_app(pod) or name_of(pod)} is {trouble_of(pod) or 'starting'}", advice)


def gpu_state(
    node: Object,
    wanted: int | None,
    pods: Sequence[Object],
    policy: Object | None,
    read_log: LogReader,
    resources: Sequence[Object] = (),
    slices: Sequence[Object] | None = None,
) -> NodeState:
    """`pods` are the GPU Operator's on this node; `wanted` is the number of cards, if known.

    `policy` may be a GPUCluster. `slices` is None on a cluster that has no DRA driver.
    """
    gpus, name, policy = read_gpu_node(node, devices=devices_on(node, slices or ())), name_of(node), as_policy(policy)
    is_claimed = gpus.allocation == "dra"
    if wanted and gpus.physical_count not in (None, wanted):
        observer = "The driver" if gpus.product else "NFD"
        return Outcome(
            False,
            f"{observer} on {name} sees {gpus.physical_count} GPUs, not {wanted}. Compare gpu_node_gpus with "
            f"`oc debug node/{name} -- chroot /host lspci -d 10de:`.",
        )
    if gpus.vm_offer:
        return Outcome(True, gpus.vm_offer, gpus.summary())
    whole = gpus.allocatable.get(gpus.whole_resource, 0)
    enough = (whole == wanted if wanted and not gpus.is_divided else bool(gpus.allocatable)) and not gpus.shortfall
    validated = any(_app(pod) == VALIDATOR and is_ready(pod) for pod in pods) or (is_claimed and policy is None)
    described = gpus.driver_version is not None or not any(_app(pod) == FEATURE_DISCOVERY for pod in pods)
    drivers = list(filter(is_driver, pods))
    has_own_driver = is_claimed and kind_of(policy) == GPU_CLUSTER and not resources
    if pods and not (drivers or has_own_driver) and (missing := missing_driver(node, policy, resources)):
        return missing
    if enough and validated and described and all(map(is_ready, drivers)):
        return Outcome(True, "its GPUs are allocatable", gpus.summary())
    if not pods and (policy or slices is None):
        return _no_operands(node, policy)
    if enough:
        waiting = Waiting("its GPUs are allocatable, but not yet validated and labelled")
    elif slices is not None and (is_claimed or not gpus.advertised):
        waiting = Waiting(
            gpus.shortfall or f"{whole} of {wanted or 'its'} GPUs are in a ResourceSlice",
            "See `oc get resourceslices`, and read the log of the DRA driver's kubelet plugin on that node.",
        )
    else:
        waiting = Waiting(
            gpus.shortfall or f"{whole} of {wanted or 'its'} GPUs are allocatable",
            "The device plugin withholds a card that it finds unhealthy: read its log.",
        )
    return _operand_state(pods, read_log) or waiting


def mig_failure(node: Object, wanted: int | None, pods: Sequence[Object]) -> str:
    """How the MIG manager has left a node without its GPUs. Empty if it has not, or if they may still come."""
    labels = labels_of(node)
    has_failed = labels.get(MIG_STATE) == "failed"
    cause = f"The MIG manager could not apply {labels.get(MIG_LABEL, 'its layout')}"
    if not all(map(is_ready, filter(is_driver, pods))):
        return ""
    if left_paused(node):
        return f"{cause}, and left the operands paused." if has_failed else "The MIG manager left the operands paused."
    if not (has_failed and any(is_ready(pod) or trouble_of(pod) for pod in pods if _app(pod) == DEVICE_PLUGIN)):
        return ""
    gpus = read_gpu_node(node)
    lacks_cards = wanted and not gpus.is_divided and gpus.allocatable.get(WHOLE_GPU) != wanted
    is_short = not gpus.allocatable or gpus.shortfall or lacks_cards
    return f"{cause}, and GPUs are missing." if is_short else ""


def operand_watches(cluster: Cluster, namespace: str) -> list[Watch]:
    """The nodes, then what `gpu_state` needs: the pods, the policies, the NVIDIADrivers and, under DRA, the slices."""
    setup = NvidiaSetup.read(cluster)
    watches = [Watch(NODE), Watch(POD, namespace), Watch(kind_of(setup.gpu_cluster)), Watch(NVIDIA_DRIVER)]
    return [*watches, Watch(RESOURCE_SLICE)] if setup.serves_claims else watches


def wait_until_allocatable(
    cluster: Cluster,
    wanted: Mapping[str, int | None],
    namespace: str,
    timeout: float,
    sharing_follows: Collection[str] = (),
    give_up: GiveUp | None = None,
) -> dict[str, Outcome]:
    """`sharing_follows`: nodes whose MIG failure the caller repairs next, so it is not an error here."""

    def state_of(
        node: Object,
        pods: Mapping[str, list[Object]],
        policies: list[Object],
        resources: list[Object],
        slices: list[Object] | None = None,
    ) -> NodeState:
        name, read_log, stage = name_of(node), functools.partial(log_tail, cluster), upgrade_state(node)
        own = operands_on(name, pods.get(name, ()))
        health = gpu_state(node, wanted[name], own, oldest(policies), read_log, resources, slices)
        if stage == UPGRADE_FAILED:
            return upgrade_failure(node, health)
        if stage == UPGRADE_DONE or not takes_upgrades(node):
            if not (cause := mig_failure(node, wanted[name], own)):
                return health
            if name in sharing_follows:
                return Outcome(True, f"{cause} The stage gpu_sharing tries again.")
            advice = "Read nvidia-mig-manager's log, and run the stage gpu_sharing with a gpu_sharing_mode (or none)."
            return Outcome(False, f"{cause} {advice}")
        # The GPUs that it offers are still the old driver's.
        return Waiting(stage, f"See `oc get nodes -L {UPGRADE_STATE}`.")

    def judge(
        names: Sequence[str], nodes: list[Object], pods: list[Object], *lists: list[Object]
    ) -> dict[str, NodeState]:
        by_node = defaultdict(list)
        for pod in pods:
            by_node[pod["spec"].get("nodeName")].append(pod)
        return held_by_failures(judging_nodes(state_of)(names, nodes, by_node, *lists), nodes)

    watches = operand_watches(cluster, namespace)
    return wait_for_nodes(cluster, "the GPUs", list(wanted), watches, judge, timeout, give_up)
