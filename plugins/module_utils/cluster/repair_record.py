"""Why a node is out for repair, kept in an annotation of its Node, since a reboot wipes the evidence."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from ..kube.kinds import Object
from ..kube.objects import annotations_of, is_cordoned, is_ready, name_of

ANNOTATION = "gpufleet.openshift/repair"
# A node on HOLD waits for people.
ACTIONS = REBOOT, SWAP, MAINTENANCE, HOLD = ("reboot", "swap", "maintenance", "hold")


def _known_fields(kind: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    return {own.name: stored[own.name] for own in fields(kind) if stored.get(own.name) is not None}


@dataclass(frozen=True)
class Fault:
    """A bad card. `action` is the vendor's; `host_address` is its place on the hypervisor, once that is known."""

    action: str
    evidence: str
    address: str = ""
    host_address: str = ""
    model: str = ""
    serial: str = ""
    uuid: str = ""

    def __str__(self) -> str:
        name = " at ".join(filter(None, (self.model or "a card", self.address)))
        uuid = f", {self.uuid}" if self.uuid else ""
        return f"{name} (serial number {self.serial or 'unknown'}{uuid}): {self.evidence.rstrip('.')}"


@dataclass(frozen=True)
class RepairRecord:
    """A stored format. `boot_id` is that of the boot in which the faults were seen."""

    action: str
    boot_id: str = ""
    faults: list[Fault] = field(default_factory=list)
    note: str = ""
    since: str = ""

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> RepairRecord:
        faults = [Fault(**_known_fields(Fault, fault)) for fault in stored.get("faults") or ()]
        return cls(**{**_known_fields(cls, stored), "faults": faults})

    def as_text(self) -> str:
        return json.dumps(asdict(self))

    @property
    def evidence(self) -> str:
        return " ".join([*(f"{fault}." for fault in self.faults), self.note]).strip()


def stored_record(node: Object) -> RepairRecord | None:
    """One that cannot be read still keeps the node out until it is proved."""
    if ANNOTATION not in annotations_of(node):
        return None
    try:
        record = RepairRecord.of(json.loads(annotations_of(node)[ANNOTATION]))
    except (ValueError, TypeError, AttributeError):
        record = None
    return record if record and record.action in ACTIONS else RepairRecord(HOLD, note="Its record cannot be read.")


def open_record(node: Object) -> RepairRecord | None:
    """Uncordoning a node gives its repair up, but is no reason to start a machine that people may be working on."""
    record = stored_record(node)
    return record if record and (is_cordoned(node) or (record.action == MAINTENANCE and not is_ready(node))) else None


def repair_command(name: str) -> str:
    return f"`ansible-playbook gpufleet.openshift.repair -e repair_nodes={name}`"


def why_out(node: Object) -> str:
    """Empty unless a repair has it."""
    if not (record := open_record(node)):
        return ""
    name, purpose = name_of(node), "maintenance" if record.action == MAINTENANCE else "repair"
    said = [f"{name} is out for {purpose}{f' since {record.since}' if record.since else ''}.", record.evidence]
    return " ".join([*filter(None, said), f"{repair_command(name)} tests it and brings it back."])


def nodes_out(nodes: Iterable[Object]) -> dict[str, str]:
    return {name_of(node): reason for node in nodes if (reason := why_out(node))}
