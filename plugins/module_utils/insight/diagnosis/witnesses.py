"""For an effect with no failing pod: what the pods and resources that should have prevented it complain of."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...kube.kinds import EVENT, Object
from ...kube.log_errors import HINT, Line, errors_in, quote, read_lines
from ...kube.objects import dig, labels_of, name_of
from ...kube.quantities import has_finished
from .events import is_current, last_seen, words_of
from .known_errors import recognise
from .parts import DRIVER, Part, part_of
from .pod_faults import RECENT_LINES, is_up
from .rule import ERROR, KNOWN, SUSPECTED, Finding, Rule, Symptom
from .snapshot import Snapshot

LAST_LINES, PODS_QUOTED, QUOTE_LENGTH = 8, 2, 700
# An operator logs this much in one round of its work.
RECONCILE_LINES = 300


def complaints(snapshot: Snapshot, pod: Object, last: int = RECENT_LINES) -> list[Line]:
    """The errors and warnings near the end of its containers' logs."""
    logs = (read_lines(snapshot.log(pod, own["name"])) for own in dig(pod, "spec", "containers", default=()))
    return [line for lines in logs for line in lines[-last:] if line.weight >= HINT]


def testimony(snapshot: Snapshot, pods: Iterable[Object]) -> str:
    recent = ((pod, RECONCILE_LINES if part_of(pod).is_controller else RECENT_LINES) for pod in pods)
    said = [(pod, lines) for pod, last in recent if (lines := complaints(snapshot, pod, last))]
    said = [own for own in said if errors_in(own[1])] or said
    return ". ".join(
        f"Pod {name_of(pod)} says: {quote(lines, recognise(lines)[1], QUOTE_LENGTH)}"
        for pod, lines in said[:PODS_QUOTED]
    )


def pods_of(snapshot: Snapshot, node: str, *parts: Part) -> list[Object]:
    """Those that serve this node, in the order given."""
    pods = [*snapshot.pods_on(node), *snapshot.pods_on(None)]
    return [pod for part in parts for pod in pods if part_of(pod) == part]


def fails_after_driver(snapshot: Snapshot, node: str) -> bool:
    """Its driver is up and a later part is not, so what could have stopped the driver is not the cause."""
    has_driver = any(map(is_up, pods_of(snapshot, node, DRIVER)))
    return has_driver and not all(is_up(pod) or has_finished(pod) for pod in snapshot.pods_on(node))


def fabric_signs(snapshot: Snapshot, node: str, lines: Sequence[Line]) -> list[str]:
    """The labels and the driver's lines that may show that Fabric Manager is not missing."""
    if not recognise(lines)[0]:
        return []
    labels = labels_of(snapshot.stack.nodes.get(node) or {"metadata": {}})
    drivers = filter(is_up, pods_of(snapshot, node, DRIVER))
    logs = [snapshot.log(pod, own["name"]) for pod in drivers for own in dig(pod, "spec", "containers", default=())]
    modes = [f"{key}={value}" for key, value in labels.items() if key.startswith("nvidia.com/cc")]
    return modes + [line.text for log in logs for line in read_lines(log) if "fabric" in line.text.lower()]


def node_warnings(snapshot: Snapshot, node: str) -> list[str]:
    return [f"Its event says {words_of(event)}" for event in snapshot.events_of("Node", None, node)[:2]]


def other_warnings(snapshot: Snapshot, vendor: str | None) -> list[str]:
    """The latest events about what is no pod, such as an operator's resource."""
    events = (*snapshot.in_stack(EVENT), *snapshot.held(EVENT, "default", is_needed=False))
    kinds = ("DeviceConfig", "Module", "Build") if vendor == "amd" else ("ClusterPolicy", "GPUCluster", "NVIDIADriver")
    own = [e for e in events if is_current(e, snapshot.now) and dig(e, "involvedObject", "kind") in kinds]
    latest = sorted(own, key=lambda event: last_seen(event) or snapshot.now)[-2:]
    return [f"An event of {event['involvedObject']['kind']} says {words_of(event)}" for event in latest]


def witnessed(snapshot: Snapshot, rule: Rule, symptom: Symptom, pods: Iterable[Object], *facts: str) -> Finding:
    """The symptom with what those of the pods say that seem to work. A known error in their last lines names it."""
    pods = list(filter(is_up, pods))
    last = [
        line
        for pod in pods
        if part_of(pod).vendor and part_of(pod).is_operand
        for line in complaints(snapshot, pod, LAST_LINES)
    ]
    said = list(filter(None, (testimony(snapshot, pods), *facts)))
    if rule.severity == ERROR and (known := recognise(last)[0]) and known.certainty == KNOWN:
        rule = replace(rule, id=known.id, remedy=known.remedy, certainty=known.certainty)
    elif said:
        rule = replace(rule, certainty=SUSPECTED)
    return Finding(rule, symptom._replace(evidence=". ".join([symptom.evidence, *said])))
