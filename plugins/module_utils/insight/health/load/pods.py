"""The pods that hold the cards and test them. Each ends by itself, and the next run takes up one that was left."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....gpu.dra import CLASS_VENDORS, DraGpus
from ....gpu.pods import gpu_requests, gpu_users_on
from ....kube.client import ApiError, Cluster
from ....kube.kinds import POD, Object
from ....kube.node_wait import NodeState, Outcome, Waiting, wait_for_nodes
from ....kube.objects import MANAGED_BY, annotations_of, dig, full_name, is_cordoned, labels_of, name_of
from ....kube.own_namespace import OWN_NAMESPACE
from ....kube.pod_state import trouble_of
from ....kube.quantities import has_finished
from ....kube.waiter import Pending, WaitTimeout, Watch, wait_for
from ....stack.proof.claims import add_claim
from ....stack.proof.pod_runner import FATAL_REASONS
from ....stack.proof.smoke_pod import Workload, node_label_value, smoke_pod
from ..card import Card
from ..probe import Output, outputs_in
from ..tool_pods import operator_namespaces
from . import amd_test_runner, dcgm
from .selection import Selection, users_in

NODE_LABEL, SUBJECT = "gpufleet.openshift/load-test", "gpufleet.openshift/load-test-of"
TOOLS = {"nvidia": dcgm, "amd": amd_test_runner}
WATCH = Watch(POD, OWN_NAMESPACE, NODE_LABEL)
MARK = "gpufleet-finished"
SCHEDULING_SECONDS, STOP_SECONDS = 120, 60
MAX_LOG_BYTES = 4 << 20
_START = f"""exec 2>&1
finish() {{ status=$?; printf '\\n%s %s %s\\n' {MARK} "$status" "$1"; }}
"""


def dcgm_image(cluster: Cluster) -> str:
    """The operator's own fits its drivers, and is mirrored with it. The operator names it even while DCGM is off."""
    namespaces = dict.fromkeys(namespace for vendor, namespace in operator_namespaces(cluster) if vendor == "nvidia")
    pods = (pod for namespace in namespaces for pod in cluster.items(POD, namespace))
    containers = [container for pod in pods for container in pod["spec"]["containers"]]
    running = [container["image"] for container in containers if container["name"] == "nvidia-dcgm-ctr"]
    named = [env.get("value") for own in containers for env in own.get("env", ()) if env["name"] == "DCGM_IMAGE"]
    return str(next(filter(None, [*running, *named]), dcgm.IMAGE))


def _identity(card: Card) -> str:
    return f"{card.address} {card.serial} {card.uuid}"


@dataclass(frozen=True)
class Subject:
    """What a pod tests, as its annotation says."""

    level: str
    cards: Sequence[str]
    users: str

    @classmethod
    def of(cls, pod: Object) -> Subject:
        try:
            return cls(**json.loads(annotations_of(pod)[SUBJECT]))
        except (KeyError, TypeError, ValueError):
            return cls("", (), "")

    def among(self, cards: Sequence[Card]) -> list[Card]:
        """Empty unless all its cards are still there."""
        own = [card for card in cards if _identity(card) in self.cards]
        return own if len(own) == len(self.cards) else []


def image_of(pod: Object) -> str:
    return str(pod["spec"]["containers"][0]["image"])


def load_pod(
    node: Object,
    selection: Selection,
    level: str,
    image: str,
    seconds: int,
    namespace: Object,
    release: tuple[int, ...],
) -> Object:
    """Restricted like the smoke test's pod, so it can reach no card but those that the scheduler gave it."""
    script = _START + TOOLS[str(selection.cards[0].vendor)].script(level, selection.cards)
    # Kubernetes would read `$(...)` as a reference to a variable.
    command, env = ("sh", "-c", script.replace("$", "$$")), (("NVIDIA_DRIVER_CAPABILITIES", "compute,utility"),)
    pod = smoke_pod(node, None, Workload(level, image, "", command, env), namespace, release)
    metadata, spec = pod["metadata"], pod["spec"]
    metadata["name"] = "load" + name_of(pod).removeprefix("smoke")
    metadata["labels"] = {**MANAGED_BY, NODE_LABEL: node_label_value(name_of(node))}
    subject = {"level": level, "cards": list(map(_identity, selection.cards)), "users": selection.users}
    metadata["annotations"][SUBJECT] = json.dumps(subject)
    limits = {name: str(count) for name, count in selection.limits.items()}
    spec["containers"][0] |= {"resources": {"limits": limits}, "workingDir": "/tmp"}
    for device_class in selection.limits.keys() & CLASS_VENDORS.keys():
        add_claim(pod, device_class, selection.limits[device_class])
    spec["activeDeadlineSeconds"] = seconds
    if is_cordoned(node):
        spec["tolerations"].append({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"})
    return pod


def others_on(cluster: Cluster, node: str, dra: DraGpus) -> list[Object]:
    pods = gpu_users_on(cluster, node, dra)
    return [pod for pod in pods if pod["metadata"]["namespace"] != OWN_NAMESPACE or NODE_LABEL not in labels_of(pod)]


def left_pods(cluster: Cluster, names: Sequence[str]) -> list[tuple[str, Object]]:
    """Those of killed runs, each with its node."""
    nodes = {node_label_value(name): name for name in names}
    pods = cluster.items(POD, OWN_NAMESPACE, labelSelector=NODE_LABEL)
    return [(nodes[value], pod) for pod in pods if (value := labels_of(pod)[NODE_LABEL]) in nodes]


def delete_and_wait(cluster: Cluster, pods: Sequence[Object]) -> None:
    """The cards are free only once the pods are gone. One that hangs on is left to Kubernetes."""
    for pod in pods:
        cluster.delete(POD, pod)
    names = set(map(name_of, pods))

    def judge(live: list[Object]) -> bool | Pending:
        left = names.intersection(map(name_of, live))
        return Pending(f"{len(left)} still there") if left else True

    if names:
        with contextlib.suppress(WaitTimeout):
            wait_for(cluster, "the test pods to end", [WATCH], judge, STOP_SECONDS)


@dataclass(frozen=True)
class Ending:
    """`reason` says why a card may lack its result. With `users`, others took the cards before the pod got them."""

    reason: str
    outputs: Mapping[str, Output]
    users: str = ""
    # The device plugin refused the request.
    is_refused: bool = False


class _Wait:
    def __init__(self, cluster: Cluster, pods: Mapping[str, Object], seconds: int) -> None:
        self._cluster, self._pods, self._seconds = cluster, dict(pods), seconds
        self._started = time.monotonic()

    def endings(self, level: str) -> dict[str, Ending]:
        what, names = f"the {level} test under load", list(self._pods)
        outcomes = wait_for_nodes(self._cluster, what, names, [WATCH], self._judge, self._seconds)
        return {name: self._ending(self._pods[name], outcome) for name, outcome in outcomes.items()}

    def _judge(self, names: Sequence[str], pods: list[Object]) -> dict[str, NodeState]:
        live = {name_of(pod): pod for pod in pods}
        return {name: self._state(name, live.get(name_of(self._pods[name]))) for name in names}

    def _state(self, name: str, pod: Object | None) -> NodeState:
        if pod is None:
            return Outcome(False, f"the pod {full_name(self._pods[name])} was deleted before it ended")
        self._pods[name], trouble = pod, trouble_of(pod)
        if has_finished(pod):
            return Outcome(True, f"the pod has ended: {trouble}" if trouble else "the pod has ended without a result")
        if trouble and trouble.reason in FATAL_REASONS:
            return Outcome(False, f"the pod cannot start: {trouble}. Check the image {image_of(pod)}")
        if trouble and trouble.reason == "Unschedulable":
            wanted, others = gpu_requests(pod).keys(), others_on(self._cluster, name, DraGpus.of(self._cluster))
            # A pod that requests no resource has a claim.
            users = users_in([other for other in others if not wanted or gpu_requests(other).keys() & wanted])
            if users and users != Subject.of(pod).users:
                return Outcome(False, "", {"users": users})
            if time.monotonic() - self._started > SCHEDULING_SECONDS:
                return Outcome(False, f"the pod is {trouble}")
        is_running = dig(pod, "status", "phase") == "Running"
        advice = "If it only needs longer, raise gpu_health_load_timeout"
        return Waiting(f"testing, for {self._seconds} s at most" if is_running else str(trouble or "starting"), advice)

    def _ending(self, pod: Object, outcome: Outcome) -> Ending:
        if dig(pod, "status", "phase", default="Pending") == "Pending":
            return Ending(outcome.reason, {}, outcome.details.get("users", ""))
        if dig(pod, "status", "reason") == "UnexpectedAdmissionError":
            return Ending(outcome.reason, {}, is_refused=True)
        try:
            log = self._cluster.text(f"{POD.path(name_of(pod), OWN_NAMESPACE)}/log", {"limitBytes": MAX_LOG_BYTES})
        except ApiError as error:
            return Ending(f"{outcome.reason}, and its log cannot be read: {error}", {})
        outputs = outputs_in(log, MARK)
        listed = outputs.get(dcgm.LIST, Output(log))
        said = f". Its log begins: {listed.text.strip()}" if listed.status != 0 and listed.text.strip() else ""
        return Ending(outcome.reason + said, outputs)


def wait_for_pods(cluster: Cluster, pods: Mapping[str, Object], level: str, seconds: int) -> dict[str, Ending]:
    """By node."""
    return _Wait(cluster, pods, seconds).endings(level) if pods else {}
