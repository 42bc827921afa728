"""Runs one short pod on each of several nodes, all at once, and reads how each ended."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...cluster.repair_record import why_out
from ...gpu.dra import CLASS_VENDORS, NVIDIA_VFIO, DraGpus
from ...gpu.node_reader import read_gpu_node
from ...gpu.pods import gpu_users_on
from ...kube.client import ApiError, Cluster
from ...kube.kinds import NAMESPACE, POD, SERVICE_ACCOUNT, Object
from ...kube.node_wait import NodeState, Outcome, Waiting, wait_for_nodes
from ...kube.objects import dig, full_name, is_cordoned, is_ready, labels_of, name_of
from ...kube.own_namespace import ensure_own_namespace
from ...kube.pod_state import read_log, trouble_of
from ...kube.quantities import has_finished, pod_requests
from ...kube.version import release_of
from ...kube.waiter import Pending, WaitTimeout, Watch, wait_for
from ..dra import gpus_of, unheld
from .claims import ensure_template
from .smoke_pod import NODE_LABEL, Workload, node_label_value, smoke_pod

# A failed pull is tried again; the back-off says that it has failed more than once.
FATAL_REASONS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")
CORDON_TOLERATION = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}


@dataclass(frozen=True)
class NodeTest:
    node: Object
    resource: str | None
    workload: Workload
    tolerates_cordon: bool = False


def outcome_of(result: str, reason: str, log: str = "") -> Outcome:
    return Outcome(result != "failed", reason, {"result": result, "log": log})


BUSY = outcome_of("busy", "busy: all its GPUs are in use, so it was not tested")


def untestable(name: str, node: Object | None, dra: DraGpus) -> Outcome | None:
    """The outcome for a node that cannot run any test, or None."""
    if node is None:
        return outcome_of("failed", f"There is no Node {name}. See `oc get nodes`.")
    if not is_ready(node):
        return outcome_of("failed", why_out(node) or f"Node {name} is not Ready. See `oc describe node {name}`.")
    gpus = gpus_of(node, dra)
    if gpus.vm_offer:
        return outcome_of("busy", f"busy: {gpus.vm_offer} and no GPU to pods, so it was not tested")
    if not gpus.allocatable:
        return outcome_of("failed", f"Node {name} has no allocatable GPU. See `oc describe node {name}`.")
    return None


def cordoned(node: Object) -> Outcome | None:
    name = name_of(node)
    said = why_out(node) or f"Node {name} is cordoned. When it may take pods: `oc adm uncordon {name}`."
    return outcome_of("failed", said) if is_cordoned(node) else None


def free_resource(node: Object, pods: Iterable[Object], dra: DraGpus) -> str | None:
    """A resource or a device class of which a pod can get one unit."""
    others = [pod for pod in pods if NODE_LABEL not in labels_of(pod)]
    if gpus_of(node, dra).allocation == "dra":
        return min(unheld(name_of(node), others, dra).keys() - {NVIDIA_VFIO}, default=None)
    held = list(map(pod_requests, others))
    offered = sorted(read_gpu_node(node).allocatable.items())
    return next((name for name, count in offered if count > sum(pod.get(name, 0) for pod in held)), None)


def _earlier_pods(cluster: Cluster, namespace: str, names: Iterable[str]) -> list[Object]:
    values = set(map(node_label_value, names))
    pods = cluster.items(POD, namespace, labelSelector=NODE_LABEL) if values else ()
    return [pod for pod in pods if labels_of(pod)[NODE_LABEL] in values]


def ready_namespace(cluster: Cluster, name: str) -> Object:
    ensure_own_namespace(cluster, name)
    watch = Watch(SERVICE_ACCOUNT, name, field_selector="metadata.name=default")
    missing = Pending("it has no service account `default`")
    try:
        wait_for(cluster, f"namespace {name}", [watch], lambda found: bool(found) or missing, 10)
    except WaitTimeout:
        # The pod needs no token, so it need not wait for a controller manager that is behind.
        cluster.create_if_absent(SERVICE_ACCOUNT, SERVICE_ACCOUNT.new("default", name))
    return cluster.request("GET", NAMESPACE.path(name))


class _Run:
    def __init__(self, cluster: Cluster, namespace: str, tests: Mapping[str, NodeTest]) -> None:
        self._cluster, self._namespace, self._trials = cluster, namespace, tests
        self._pods: dict[str, Object] = {}

    def outcomes(self, timeout: float) -> dict[str, Outcome]:
        cluster = self._cluster
        namespace = ready_namespace(cluster, self._namespace)
        release = release_of(cluster)
        for earlier in _earlier_pods(cluster, self._namespace, self._trials):
            cluster.delete(POD, earlier)
        for device_class in sorted(CLASS_VENDORS.keys() & {trial.resource for trial in self._trials.values()}):
            ensure_template(cluster, self._namespace, device_class)
        for name, trial in self._trials.items():
            self._pods[name] = smoke_pod(trial.node, trial.resource, trial.workload, namespace, release)
            self._pods[name]["spec"]["tolerations"] += [CORDON_TOLERATION] * trial.tolerates_cordon
            cluster.create_if_absent(POD, self._pods[name])
        watch = Watch(POD, self._namespace, NODE_LABEL)
        outcomes = wait_for_nodes(cluster, "the GPU test", list(self._trials), [watch], self._judge, timeout)
        outcomes = {name: o if o.details else self._timed_out(name, o.reason) for name, o in outcomes.items()}
        for name, outcome in outcomes.items():
            # A pod that has ended holds no GPU, so a failed one can stay as evidence.
            if outcome.ok or not has_finished(self._pods[name]):
                cluster.delete(POD, self._pods[name])
        return outcomes

    def _timed_out(self, name: str, reason: str) -> Outcome:
        """A pod that hangs is deleted to free its GPU, so its log is all the evidence there will be."""
        if dig(self._pods[name], "status", "phase") == "Running":
            with contextlib.suppress(ApiError):
                return outcome_of("failed", reason, read_log(self._cluster, self._pods[name]))
        return outcome_of("failed", reason)

    def _judge(self, names: Sequence[str], pods: list[Object]) -> dict[str, NodeState]:
        live = {name_of(pod): pod for pod in pods}
        return {name: self._state(name, live.get(name_of(self._pods[name]))) for name in names}

    def _state(self, name: str, pod: Object | None) -> NodeState:
        if pod is None:
            return outcome_of("failed", f"The test pod {full_name(self._pods[name])} was deleted before it ended.")
        self._pods[name], trouble, trial = pod, trouble_of(pod), self._trials[name]
        if has_finished(pod):
            return self._verdict(pod, trial.workload)
        if trouble and trouble.reason in FATAL_REASONS:
            return outcome_of(
                "failed", f"The test pod cannot start: {trouble}. Check the image {trial.workload.image}."
            )
        # Pods that were waiting for a GPU take a new node's within moments.
        unschedulable = trial.resource and trouble and trouble.reason == "Unschedulable"
        if unschedulable and self._is_busy(trial.node):
            return BUSY
        return Waiting(f"the test pod is {trouble or dig(pod, 'status', 'phase', default='Pending')}")

    def _is_busy(self, node: Object) -> bool:
        """A node whose DRA driver has withdrawn its GPUs is not busy."""
        dra = DraGpus.of(self._cluster)
        users = gpu_users_on(self._cluster, name_of(node), dra)
        return bool(gpus_of(node, dra).allocatable) and not free_resource(node, users, dra)

    def _verdict(self, pod: Object, workload: Workload) -> NodeState:
        kept = f"The pod is kept: `oc describe pod -n {self._namespace} {name_of(pod)}`."
        try:
            log = read_log(self._cluster, pod, lines=5000)
        except ApiError as error:
            if "tls:" in str(error) or "x509:" in str(error):
                cause = "the node's kubelet has no valid serving certificate; see `oc get csr`"
            elif error.transient and pod["status"]["phase"] == "Succeeded":
                return Waiting(f"the test pod has ended, but its log cannot be read: {error}", kept)
            else:
                cause = str(trouble_of(pod) or "the pod has ended")
            return outcome_of(
                "failed", f"The result is unknown, since the log cannot be read: {cause}. {error}. {kept}"
            )
        if pod["status"]["phase"] == "Succeeded" and workload.success in log:
            return outcome_of("passed", f"{workload.name} passed", log)
        last_words = log.strip().rpartition("\n")[2] or trouble_of(pod) or "nothing"
        return outcome_of("failed", f"{workload.name} did not pass. The test's log ends: {last_words} {kept}", log)


def run_node_tests(
    cluster: Cluster, namespace: str, tests: Mapping[str, NodeTest], timeout: float
) -> dict[str, Outcome]:
    """By node."""
    return _Run(cluster, namespace, tests).outcomes(timeout) if tests else {}


def delete_leftover_pods(cluster: Cluster, namespace: str, names: Iterable[str]) -> None:
    """Deletes what a killed run left on nodes that need no new test."""
    for pod in _earlier_pods(cluster, namespace, names):
        if dig(pod, "status", "phase") != "Failed":
            cluster.delete(POD, pod)
