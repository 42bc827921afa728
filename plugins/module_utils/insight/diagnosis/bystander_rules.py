"""Pods beside the chain: OpenShift's own on a node that is unwell, and operands that are ready and complain."""

from __future__ import annotations

from collections.abc import Iterator

from ...cluster.pools import is_updating
from ...kube.kinds import Object
from ...kube.log_errors import errors_in, quote
from ...kube.objects import full_name, is_ready, name_of
from .parts import part_of
from .pod_faults import CRASHED, OFTEN, fault_of, is_up, recent_crash
from .pod_findings import quoted
from .rule import SUSPECTED, WARNING, Finding, Symptom, rule
from .snapshot import Snapshot
from .witnesses import LAST_LINES, complaints

# What a node needs before any operand can run.
NODE_SERVICES = tuple(f"openshift-{name}" for name in ("machine-config-operator", "ovn-kubernetes", "sdn", "multus"))
# Reading the logs of pods that work takes a request for each, so it is done only when few nodes are asked about.
FEW_NODES = 5


@rule("join", "OpenShift's own pod fails on this node. Read on with COMMAND.", certainty=SUSPECTED, is_indirect=True)
def platform_pod_fails(snapshot: Snapshot) -> Iterator[Finding]:
    for node in snapshot.nodes:
        name = name_of(node)
        is_unwell = not is_ready(node) or is_updating(node) or snapshot.offers_no_gpu(name)
        pods, error = snapshot.all_pods_on(name) if is_unwell else ([], None)
        faults = (fault_of(snapshot, pod, CRASHED) for pod in pods if pod["metadata"]["namespace"] in NODE_SERVICES)
        # These pods wait for each other, and restart, while a node starts.
        lasting = [fault for fault in faults if fault and fault.has_failed and fault.tries >= OFTEN]
        for fault in sorted(lasting, key=lambda own: (not own.container, not own.is_telling))[:1]:
            # The known errors and their remedies are those of the GPU stack.
            yield quoted(fault, name, platform_pod_fails, "join")
        if error:
            raise error


def _complaint(snapshot: Snapshot, pod: Object) -> str:
    if not part_of(pod).is_controller and (crash := recent_crash(snapshot, pod)):
        return f"it is ready between crashes: {crash.evidence()}"
    is_read = len(snapshot.names) <= FEW_NODES and is_up(pod)
    return quote(complaints(snapshot, pod)) if is_read and errors_in(complaints(snapshot, pod, LAST_LINES)) else ""


@rule(
    "allocatable",
    "The pod is ready, so this may be harmless. If something does not work, read its whole log.",
    WARNING,
    is_fallback=True,
    certainty=SUSPECTED,
)
def pod_reports_errors(snapshot: Snapshot) -> Iterator[Symptom]:
    for name in (*snapshot.names, None):
        for pod in (pod for pod in snapshot.pods_on(name) if part_of(pod).vendor in (None, *snapshot.vendors)):
            if said := _complaint(snapshot, pod):
                yield Symptom(f"Pod {full_name(pod)}", said, name, part_of(pod).vendor)


RULES = (platform_pod_fails, pod_reports_errors)
