"""The Machines of GPU nodes, from the cloud's answer to the drain at their end."""

from __future__ import annotations

from collections.abc import Iterator

from ...kube.kinds import EVENT, Object
from ...kube.objects import annotations_of, dig, full_name, is_terminating, name_of
from ...machines.machine_sets.machine_api import (
    NAMESPACE,
    PREFIX,
    cloud_error,
    lifecycle_hooks,
    node_name_of,
    oc,
    phase_of,
)
from ...machines.machine_sets.overview import has_gpus
from ...machines.owners import MACHINE
from .events import last_seen
from .rule import SUSPECTED, Symptom, rule
from .snapshot import Snapshot

# Seconds. A large GPU instance takes several minutes to start, and reboots once before it joins.
MAX_PROVISIONING, MAX_JOINING, MAX_DELETING = 600, 1500, 600


def _machines(snapshot: Snapshot, phase: str) -> list[Object]:
    """Those with GPUs, and those of the nodes asked about. Where no Node has a Machine, they are not missed."""
    is_needed = not snapshot.stored and any(f"{PREFIX}machine" in annotations_of(node) for node in snapshot.nodes)
    return [
        machine
        for machine in snapshot.held(MACHINE, NAMESPACE, is_needed=is_needed)
        if ("Deleting" if is_terminating(machine) else phase_of(machine)) == phase
        and (has_gpus(machine) or node_name_of(machine) in snapshot.names)
    ]


def _symptom(machine: Object, evidence: str) -> Symptom:
    """A Machine without a Node stands for itself, or its failure would be laid to every node."""
    see = f"See {oc('describe', MACHINE, name_of(machine))}"
    return Symptom(f"Machine {full_name(machine)}", f"{evidence}. {see}", node_name_of(machine) or name_of(machine))


def _age(snapshot: Snapshot, machine: Object) -> float:
    return snapshot.age(machine["metadata"].get("creationTimestamp"))


def _latest_event(snapshot: Snapshot, machine: Object, reason: str) -> str:
    """Of any type, since the Machine API reports a blocked drain as Normal."""
    events = [
        event
        for event in snapshot.held(EVENT, NAMESPACE, is_needed=False)
        if event.get("reason") == reason and dig(event, "involvedObject", "name") == name_of(machine)
    ]
    return str(max(events, key=lambda event: last_seen(event) or 0).get("message", "")) if events else ""


@rule(
    "join",
    "A failed Machine is never tried again. Correct what its message names, such as the quota. Then delete the "
    "Machine, or run stack.yml if its set is in gpu_machine_sets.",
)
def machine_failed(snapshot: Snapshot) -> Iterator[Symptom]:
    for machine in _machines(snapshot, "Failed"):
        yield _symptom(machine, f"it has failed: {cloud_error(machine)}")


@rule("join", "If the cloud lacks capacity, try later, or another zone or instance type.", certainty=SUSPECTED)
def machine_not_provisioned(snapshot: Snapshot) -> Iterator[Symptom]:
    for machine in _machines(snapshot, "Provisioning"):
        age = _age(snapshot, machine)
        if cloud_error(machine) or age > MAX_PROVISIONING:
            said = cloud_error(machine) or _latest_event(snapshot, machine, "FailedCreate") or "it gives no reason"
            yield _symptom(machine, f"the cloud has made no instance in {age / 60:.0f} minutes: {said}")


@rule(
    "join",
    "Look for a pending request with `oc get csr`, and read the instance's console log in the cloud.",
    certainty=SUSPECTED,
)
def machine_without_node(snapshot: Snapshot) -> Iterator[Symptom]:
    for machine in _machines(snapshot, "Provisioned"):
        age = _age(snapshot, machine)
        if not node_name_of(machine) and (cloud_error(machine) or age > MAX_JOINING):
            said = cloud_error(machine) or "its instance was made"
            yield _symptom(machine, f"{said}, and no Node has joined in {age / 60:.0f} minutes")


@rule(
    "machine-config",
    "The instance is billed until it goes. The module drain_info says what holds the drain of NODE. Only its owner "
    "should remove a hook.",
    certainty=SUSPECTED,
)
def machine_deletion_blocked(snapshot: Snapshot) -> Iterator[Symptom]:
    for machine in _machines(snapshot, "Deleting"):
        if (age := snapshot.age(machine["metadata"].get("deletionTimestamp"))) > MAX_DELETING:
            conditions = dig(machine, "status", "conditions", default=())
            drained: Object = next((entry for entry in conditions if entry.get("type") == "Drained"), {})
            causes = [f"it waits for the {hook}" for hook in lifecycle_hooks(machine)]
            if drained.get("status") != "True":
                # The drain's controller does not store its error in the condition, only in an event.
                causes += filter(None, [drained.get("message") or _latest_event(snapshot, machine, "DrainRequeued")])
            rest = "the cloud has not deleted its instance" if drained.get("status") == "True" else "it is not drained"
            yield _symptom(machine, f"its deletion began {age / 60:.0f} minutes ago: {'; '.join(causes) or rest}")


RULES = (machine_failed, machine_not_provisioned, machine_without_node, machine_deletion_blocked)
