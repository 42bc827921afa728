"""The operators' own pods, which serve every node wherever they run."""

from __future__ import annotations

from collections.abc import Iterator

from ...gpu.node_labels import labelled_vendors
from ...kube.kinds import Object
from ...kube.log_errors import REPEATED, errors_in
from ...kube.objects import full_name, name_of
from . import parts
from .parts import Part, part_of, rank_of
from .pod_faults import (
    CRASHED,
    OFTEN,
    RUNNING,
    Fault,
    fault_of,
    is_superseded,
    is_up,
    recent_crash,
    unready_for,
)
from .pod_findings import UNKNOWN_CAUSE, amended, finding_of
from .progress import in_progress
from .rule import ERROR, SUSPECTED, WARNING, Finding, Rule, Symptom
from .snapshot import Snapshot
from .witnesses import RECONCILE_LINES, complaints


def _is_awaited(snapshot: Snapshot, part: Part) -> bool:
    """Whether a node lacks what this controller gives: its labels, or its operands."""
    if part.is_optional:
        return False
    if part.vendor is None:
        return any(not labelled_vendors(node) for node in snapshot.nodes)
    names = [name for name in map(name_of, snapshot.nodes_of(part.vendor)) if snapshot.offers_no_gpu(name)]
    return any(not any(part_of(pod).is_operand for pod in snapshot.pods_on(name)) for name in names)


def _failing_rounds(snapshot: Snapshot, pod: Object) -> Fault | None:
    """An operator stays ready while each round of its work ends in the same error."""
    lines = complaints(snapshot, pod, RECONCILE_LINES) if is_up(pod) else []
    if not errors_in([line for line in lines if line.times >= REPEATED or "panic" in line.text]):
        return None
    return Fault(
        pod, "it is ready, and fails again and again", lines, pod["spec"]["containers"][0]["name"], has_log=True
    )


def operator_findings(snapshot: Snapshot, is_quick: bool = False) -> Iterator[Finding]:
    pods = [pod for pod in snapshot.pods_on(None) if part_of(pod) not in (parts.BUILD, parts.IMAGE_CHECK)]
    for pod in sorted(pods, key=lambda pod: rank_of(part_of(pod))):
        part, is_awaited = part_of(pod), _is_awaited(snapshot, part_of(pod))
        fault = fault_of(snapshot, pod, CRASHED if is_quick else RUNNING) or recent_crash(snapshot, pod)
        if not fault and is_awaited and part.vendor and not is_quick:
            fault = _failing_rounds(snapshot, pod)
        if not fault or is_superseded(pod, pods):
            continue
        if not fault.has_failed and unready_for(snapshot, pod) < part.patience:
            said = f"{part.name} is starting: {fault.evidence()}"
            yield in_progress(part.link, Symptom(f"Pod {full_name(pod)}", said, vendor=part.vendor))
            continue
        finding = finding_of(fault, None, OPERATOR_POD_FAILS, part.link, part.vendor)
        is_final = finding.rule.is_final and is_awaited and fault.tries >= OFTEN and not is_up(pod)
        severity = WARNING if is_up(pod) and not is_awaited else ERROR
        yield amended(finding, is_indirect=True, is_final=is_final, severity=severity)


OPERATOR_POD_FAILS = Rule("operator-pod-fails", "operators", UNKNOWN_CAUSE, operator_findings, certainty=SUSPECTED)
RULES = (OPERATOR_POD_FAILS,)
