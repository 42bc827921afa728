"""Runs a GPU workload on each node at once, and records on the Node what passed."""

from __future__ import annotations

import contextlib
import datetime
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..kube.client import ApiError, Cluster
from ..kube.kinds import NAMESPACE, NODE, POD, SERVICE_ACCOUNT, Object
from ..kube.node_wait import NodeState, Outcome, Waiting, node_results, wait_for_nodes
from ..kube.objects import annotations_of, dig, full_name, is_ready, labels_of, name_of
from ..kube.own_namespace import own_namespace
from ..kube.pod_state import read_log, trouble_of
from ..kube.quantities import has_finished, pod_requests
from ..kube.version import release_of
from ..kube.waiter import Pending, WaitTimeout, Watch, wait_for
from .node_gpus import gpu_users_on, offering_of
from .smoke_pod import NODE_LABEL, Workload, node_label_value, smoke_pod

PROOF_ANNOTATION, PROOF_FORMAT = "gpufleet.openshift/smoke-test", 1
# A failed pull is tried again; the back-off says that it has failed more than once.
HOPELESS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")


@dataclass(frozen=True)
class SmokeTest:
    workloads: Mapping[str, Workload]  # by vendor
    namespace: str
    reuse_proof: bool
    wait_timeout: float


def is_proved(node: Object) -> bool:
    """Whether the recorded pass was for the cards and the driver that the node has now."""
    try:
        return bool(
            json.loads(annotations_of(node).get(PROOF_ANNOTATION, "{}"))["proved"] == offering_of(node).as_data()
        )
    except (ValueError, KeyError, TypeError):
        return False


def _outcome(result: str, reason: str, log: str = "") -> Outcome:
    return Outcome(result != "failed", reason, {"result": result, "log": log})


BUSY = _outcome("busy", "busy: all its GPUs are in use, so it was not tested")


def _without_a_pod(name: str, node: Object | None, reuse_proof: bool) -> Outcome | None:
    if node is None:
        return _outcome("failed", f"There is no Node {name}. See `oc get nodes`.")
    if not is_ready(node):
        return _outcome("failed", f"Node {name} is not Ready. See `oc describe node {name}`.")
    if not offering_of(node).allocatable:
        return _outcome("failed", f"Node {name} has no allocatable GPU. See `oc describe node {name}`.")
    if reuse_proof and is_proved(node):
        return _outcome("passed", "passed earlier, with the same cards and driver")
    if dig(node, "spec", "unschedulable"):
        return _outcome("failed", f"Node {name} is cordoned. When it may take pods: `oc adm uncordon {name}`.")
    return None


def free_resource(node: Object, pods: Iterable[Object]) -> str | None:
    held = [pod_requests(pod) for pod in pods if NODE_LABEL not in labels_of(pod)]
    offered = sorted(offering_of(node).allocatable.items())
    return next((name for name, count in offered if count > sum(pod.get(name, 0) for pod in held)), None)


class _Run:
    def __init__(self, cluster: Cluster, test: SmokeTest, nodes: dict[str, Object]) -> None:
        self._cluster, self._test, self._nodes = cluster, test, nodes
        self._pods: dict[str, Object] = {}
        self._workloads: dict[str, Workload] = {}

    def outcomes(self, resources: dict[str, str]) -> dict[str, Outcome]:
        cluster, test = self._cluster, self._test
        namespace = self._ready_namespace()
        release = release_of(cluster)
        ours = set(map(node_label_value, resources))
        for earlier in list(cluster.items(POD, test.namespace, labelSelector=NODE_LABEL)):
            if labels_of(earlier)[NODE_LABEL] in ours:
                cluster.delete(POD, earlier)
        for name, resource in resources.items():
            self._workloads[name] = test.workloads[resource.partition(".")[0]]
            self._pods[name] = smoke_pod(self._nodes[name], resource, self._workloads[name], namespace, release)
            cluster.create_if_absent(POD, self._pods[name])
        watch = Watch(POD, test.namespace, NODE_LABEL)
        outcomes = wait_for_nodes(cluster, "the GPU test", list(resources), [watch], self._judge, test.wait_timeout)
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
                return _outcome("failed", reason, read_log(self._cluster, self._pods[name]))
        return _outcome("failed", reason)

    def _ready_namespace(self) -> Object:
        cluster, name = self._cluster, self._test.namespace
        if cluster.get(NAMESPACE, name) is None:
            cluster.create_if_absent(NAMESPACE, own_namespace(name))
        watch = Watch(SERVICE_ACCOUNT, name, field_selector="metadata.name=default")
        missing = Pending("it has no service account `default`")
        try:
            wait_for(cluster, f"namespace {name}", [watch], lambda found: bool(found) or missing, 10)
        except WaitTimeout:
            # The pod needs no token, so it need not wait for a controller manager that is behind.
            cluster.create_if_absent(SERVICE_ACCOUNT, SERVICE_ACCOUNT.new("default", name))
        return cluster.request("GET", NAMESPACE.path(name))

    def _judge(self, names: Sequence[str], pods: list[Object]) -> dict[str, NodeState]:
        live = {name_of(pod): pod for pod in pods}
        return {name: self._state(name, live.get(name_of(self._pods[name]))) for name in names}

    def _state(self, name: str, pod: Object | None) -> NodeState:
        if pod is None:
            return _outcome("failed", f"The test pod {full_name(self._pods[name])} was deleted before it ended.")
        self._pods[name], trouble = pod, trouble_of(pod)
        if has_finished(pod):
            return self._verdict(pod, self._workloads[name])
        if trouble and trouble.reason in HOPELESS:
            return _outcome(
                "failed", f"The test pod cannot start: {trouble}. Check the image {self._workloads[name].image}."
            )
        # Pods that were waiting for a GPU take a new node's within moments.
        unschedulable = trouble and trouble.reason == "Unschedulable"
        if unschedulable and not free_resource(self._nodes[name], gpu_users_on(self._cluster, name)):
            return BUSY
        return Waiting(f"the test pod is {trouble or dig(pod, 'status', 'phase', default='Pending')}")

    def _verdict(self, pod: Object, workload: Workload) -> NodeState:
        kept = f"The pod is kept: `oc describe pod -n {self._test.namespace} {name_of(pod)}`."
        try:
            log = read_log(self._cluster, pod, lines=5000)
        except ApiError as error:
            if "tls:" in str(error) or "x509:" in str(error):
                cause = "the node's kubelet has no valid serving certificate; see `oc get csr`"
            elif error.transient and pod["status"]["phase"] == "Succeeded":
                return Waiting(f"the test pod has ended, but its log cannot be read: {error}", kept)
            else:
                cause = str(trouble_of(pod) or "the pod has ended")
            return _outcome("failed", f"The result is unknown, since the log cannot be read: {cause}. {error}. {kept}")
        if pod["status"]["phase"] == "Succeeded" and workload.success in log:
            return _outcome("passed", f"{workload.name} passed", log)
        last_words = log.strip().rpartition("\n")[2] or trouble_of(pod) or "nothing"
        return _outcome("failed", f"{workload.name} did not pass. The test's log ends: {last_words} {kept}", log)


def _record(cluster: Cluster, node: Object, outcome: Outcome) -> bool:
    """Returns whether the record changed. A failed test takes an earlier pass back."""
    if outcome.details["result"] == "passed" and not is_proved(node):
        now = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        proof = json.dumps({"format": PROOF_FORMAT, "proved": offering_of(node).as_data(), "time": now}, sort_keys=True)
    elif not outcome.ok and PROOF_ANNOTATION in annotations_of(node):
        proof = None
    else:
        return False
    cluster.patch(NODE, node, {"metadata": {"annotations": {PROOF_ANNOTATION: proof}}})
    return True


def smoke_test(cluster: Cluster, names: Sequence[str], test: SmokeTest, check_mode: bool) -> dict[str, Any]:
    nodes = {name_of(node): node for node in cluster.items(NODE) if name_of(node) in names}
    outcomes: dict[str, Outcome] = {}
    resources: dict[str, str] = {}
    for name in names:
        if outcome := _without_a_pod(name, nodes.get(name), test.reuse_proof):
            outcomes[name] = outcome
        elif resource := free_resource(nodes[name], gpu_users_on(cluster, name)):
            resources[name] = resource
        else:
            outcomes[name] = BUSY
    if check_mode:
        outcomes.update({name: _outcome("planned", "would be tested") for name in resources})
        recorded = [name for name in resources if not is_proved(nodes[name])]
    else:
        outcomes.update(_Run(cluster, test, nodes).outcomes(resources) if resources else {})
        recorded = [name for name in resources if _record(cluster, nodes[name], outcomes[name])]
    described = {
        name: replace(
            outcomes[name],
            details={**outcomes[name].details, **offering_of(nodes.get(name, {"metadata": {}})).as_data()},
        )
        for name in names
    }
    return {
        "recorded": recorded,
        "nodes": node_results(described),
    }
