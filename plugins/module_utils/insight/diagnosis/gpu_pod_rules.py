"""Pods that ask for a GPU and fail: the collection's own test, and the tenants'."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from ...gpu.dra import CLASS_VENDORS
from ...gpu.pods import gpu_requests
from ...kube.kinds import EVENT, POD, Object
from ...kube.log_errors import errors_in, read_lines
from ...kube.objects import annotations_of, dig, full_name, is_ours, labels_of, name_of, node_of
from ...kube.own_namespace import OWN_NAMESPACE
from ...kube.pod_state import trouble_of
from ...stack.proof.smoke_pod import NODE_LABEL, node_label_value
from ...stack.proof.smoke_test import PROOF_ANNOTATION, USUAL_WORKLOADS
from .events import is_current, last_seen, words_of
from .pod_faults import CRASHED, Fault, fault_of, is_up
from .pod_findings import finding_of
from .rule import SUSPECTED, WARNING, Finding, Symptom, rule
from .snapshot import Snapshot
from .times import created, seconds_of
from .witnesses import fabric_signs

TENANTS_READ = 5
# A tenant's log is its own, so only such lines are quoted.
ABOUT_GPUS = re.compile(r"cuda|nvml|nvidia|\bcdi\b|gpu|rocm|\bhip|\bhsa|/dev/(kfd|dri)|runtime handler", re.IGNORECASE)


def _proved_at(node: Object) -> float:
    try:
        return seconds_of(json.loads(annotations_of(node)[PROOF_ANNOTATION])["time"]) or 0
    except (KeyError, TypeError, ValueError):
        return 0


def _test_fault(snapshot: Snapshot, pod: Object) -> Fault | None:
    if dig(pod, "status", "phase") != "Succeeded":
        fault = fault_of(snapshot, pod, CRASHED)
        return fault if fault and fault.has_failed else None
    # The test of the guard lists /dev, and says nothing about the GPU.
    container = pod["spec"]["containers"][0]
    log = "" if container.get("command", [""])[0] == "ls" else snapshot.log(pod, container["name"], is_needed=True)
    if log and not any(workload.success in log for workload in USUAL_WORKLOADS.values()):
        return Fault(pod, "it ended without passing", read_lines(log), container["name"], has_log=True)
    return None


@rule("allocatable", "Read on with COMMAND. Once the cause is gone, verify.yml tests again.", certainty=SUSPECTED)
def smoke_test_failed(snapshot: Snapshot) -> Iterator[Symptom | Finding]:
    tests = sorted(filter(is_ours, snapshot.held(POD, labels=NODE_LABEL)), key=created) if snapshot.nodes else []
    for node in snapshot.nodes:
        name, proved = name_of(node), _proved_at(node)
        own = [pod for pod in tests if node_of(pod) == name or labels_of(pod)[NODE_LABEL] == node_label_value(name)]
        if own and proved <= (seconds_of(created(own[-1])) or proved) and (fault := _test_fault(snapshot, own[-1])):
            finding = finding_of(
                fault, name, smoke_test_failed, "allocatable", around=fabric_signs(snapshot, name, fault.lines)
            )
            yield finding._replace(rule=replace(finding.rule, is_final=False))
        elif not own and not proved:
            yield from _deleted_test(snapshot, name)


def _deleted_test(snapshot: Snapshot, name: str) -> Iterator[Finding]:
    """A test pod that cannot start is deleted to free its GPU, and leaves only its events."""
    pattern = rf"smoke-{re.escape(name.partition('.')[0][:40])}-[0-9a-f]{{6}}"
    events = [
        event
        for event in snapshot.held(EVENT, OWN_NAMESPACE, is_needed=False)
        if re.fullmatch(pattern, dig(event, "involvedObject", "name", default=""))
        and is_current(event, snapshot.now)
        # Those of a node whose GPUs are all in use are no failure.
        and event.get("reason") != "FailedScheduling"
    ]
    if events := sorted(events, key=lambda event: last_seen(event) or 0)[-3:]:
        remedy = f"See `oc get events -n {OWN_NAMESPACE}`. Once the cause is gone, verify.yml tests again."
        pod, said = events[-1]["involvedObject"]["name"], " | ".join(map(words_of, events))
        yield Finding(replace(smoke_test_failed, remedy=remedy), Symptom(f"Pod {OWN_NAMESPACE}/{pod}", said, name))


def _may_use_gpu(pod: Object) -> bool:
    """A claim may be for another device, but only errors about GPUs are reported."""
    return bool(gpu_requests(pod) or pod["spec"].get("resourceClaims"))


@rule(
    "allocatable",
    "If verify.yml passes on that node, the cause is in the pod. Read on with COMMAND.",
    WARNING,
    certainty=SUSPECTED,
)
def gpu_pod_fails(snapshot: Snapshot) -> Iterator[Finding]:
    asking = (pod for pod in snapshot.tenant_pods if _may_use_gpu(pod) and NODE_LABEL not in labels_of(pod))
    failing = [pod for pod in asking if not is_up(pod) and dig(pod, "status", "phase") != "Succeeded"]
    for pod in sorted(failing, key=created, reverse=True)[:TENANTS_READ]:
        fault = None if dig(pod, "status", "reason") else fault_of(snapshot, pod, CRASHED)
        lines = [line for line in fault.lines if ABOUT_GPUS.search(line.text)] if fault and not fault.is_own else []
        if fault and fault.has_failed and errors_in(lines):
            around = fabric_signs(snapshot, node_of(pod) or "", lines)
            finding = finding_of(replace(fault, lines=lines), node_of(pod), gpu_pod_fails, "allocatable", around=around)
            own = replace(gpu_pod_fails, remedy=finding.rule.remedy, certainty=finding.rule.certainty)
            yield finding._replace(rule=own)


@rule("allocatable", "Have the pod ask for a resource that a node offers, or change the nodes' sharing.", WARNING)
def gpu_resource_not_offered(snapshot: Snapshot) -> Iterator[Symptom]:
    stack = snapshot.stack
    offered = sorted({name for node in stack.vendors for name in stack.gpus(node).allocatable})
    pending = snapshot.cluster.items(POD, fieldSelector="status.phase=Pending") if offered else ()
    asking = [pod for pod in pending if not dig(pod, "spec", "nodeName") and gpu_requests(pod).keys() - set(offered)]
    for pod in asking[:TENANTS_READ]:
        said = f"it asks for {', '.join(gpu_requests(pod))}, and the nodes offer {', '.join(offered)}"
        said += ", a device class that it must name in a ResourceClaim" if offered[-1] in CLASS_VENDORS else ""
        yield Symptom(f"Pod {full_name(pod)}", f"{said}: {trouble_of(pod) or 'it is pending'}")


RULES = (smoke_test_failed, gpu_pod_fails, gpu_resource_not_offered)
