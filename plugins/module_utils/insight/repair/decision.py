"""What a repair does with a node, from its cards' verdicts and the record of an earlier repair. Changes nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...cluster.repair_record import HOLD, MAINTENANCE, REBOOT, SWAP, Fault, RepairRecord
from ..health import card as verdicts
from ..health.load.dcgm import FINDING_PREFIX

Health = Mapping[str, Any]
AUTO = "auto"
REQUESTS = (AUTO, REBOOT, MAINTENANCE)
# Beside the record's actions: nothing; only a cordon; switching on what is off; only the proof.
LEAVE, CORDON, START, PROVE = "leave", "cordon", "start", "prove"
CURED_BY_REBOOT = (verdicts.RESET, verdicts.REBOOT)
OUTLASTED = "a reboot has not cleared it"
# On such a node no check can ever run, as with AMD's cards and no exporter, so the smoke test alone decides.
NEVER_CHECKED = ("no-pod", "cards-in-vms")


@dataclass(frozen=True)
class Machine:
    boot_id: str
    is_ready: bool
    can_power: bool
    can_swap: bool


@dataclass(frozen=True)
class Decision:
    action: str
    faults: list[Fault] = field(default_factory=list)
    note: str = ""
    is_refused: bool = False


def _has_outlasted_reboot(fault: Fault, record: RepairRecord | None, boot_id: str) -> bool:
    def is_same_card(earlier: Fault) -> bool:
        return earlier.uuid == fault.uuid if earlier.uuid and fault.uuid else earlier.address == fault.address

    if not record or fault.action not in CURED_BY_REBOOT:
        return False
    earlier = [own.action for own in record.faults if is_same_card(own)]
    return verdicts.REPLACE in earlier or (record.boot_id != boot_id and any(own in CURED_BY_REBOOT for own in earlier))


def awaits_retest(card: Health, boot_id: str) -> bool:
    """Whether its only fault is one that a test under load found before this boot, which may have cleared it."""
    faults = [own for own in card["findings"] if own["verdict"] == verdicts.FAILED or own["action"] in CURED_BY_REBOOT]
    is_recorded = all(own["id"].startswith(FINDING_PREFIX) for own in faults)
    return card["action"] in CURED_BY_REBOOT and is_recorded and card["load"]["boot_id"] != boot_id


def without_untested(health: Health, boot_id: str) -> Health:
    return {**health, "cards": [card for card in health["cards"] if not awaits_retest(card, boot_id)]}


def faults_in(health: Health, record: RepairRecord | None, boot_id: str) -> list[Fault]:
    """The cards that have failed, or call for more than a job's restart. An unknown one is neither."""
    faults = []
    for card in health["cards"]:
        if card["verdict"] != verdicts.FAILED and card["action"] not in (*CURED_BY_REBOOT, verdicts.REPLACE):
            continue
        found = [own for own in card["findings"] if own["verdict"] != verdicts.UNKNOWN]
        names = {key: card[key] or "" for key in ("address", "model", "serial", "uuid")}
        fault = Fault(card["action"], "; ".join(own["evidence"].rstrip(".") for own in found), **names)
        if _has_outlasted_reboot(fault, record, boot_id) and not awaits_retest(card, boot_id):
            fault = replace(fault, action=verdicts.REPLACE, evidence=f"{fault.evidence}; {OUTLASTED}")
        faults.append(_with_known_identity(fault, record, boot_id))
    return faults


def _with_known_identity(fault: Fault, record: RepairRecord | None, boot_id: str) -> Fault:
    """A card that the driver no longer lists does not tell its serial number. People may have exchanged it, though."""
    known = record.faults if record and (record.action == REBOOT or record.boot_id == boot_id) else []
    earlier = next((own for own in known if own.address == fault.address), None)
    return replace(fault, serial=earlier.serial, uuid=earlier.uuid) if earlier and not fault.uuid else fault


def _remedies(health: Health) -> str:
    findings = [*health["findings"], *(own for card in health["cards"] for own in card["findings"])]
    return " ".join(dict.fromkeys(own["remedy"] for own in findings))


def unknown_note(health: Health) -> str:
    return f"Its health is unknown: {health['reason'].rstrip('.')}. {_remedies(health)}"


def is_unproved(health: Health) -> bool:
    """Whether a card could not be checked. A degraded one would hide that in the node's verdict."""
    unread = [own for card in health["cards"] for own in card["findings"] if own["verdict"] == verdicts.UNKNOWN]
    return any(own["id"] not in NEVER_CHECKED for own in (*health["findings"], *unread))


def for_faults(faults: Sequence[Fault], health: Health, machine: Machine) -> Decision:
    actions = {fault.action for fault in faults}
    if verdicts.REPLACE in actions:
        action, note = (SWAP, "") if machine.can_swap else (HOLD, "Have the card replaced.")
    elif actions.isdisjoint(CURED_BY_REBOOT):
        action, note = HOLD, _remedies(health)
    else:
        action, note = (REBOOT, "") if machine.can_power else (HOLD, "Switch its machine off and on.")
    return Decision(action, list(faults), note)


def _reboot(machine: Machine, faults: list[Fault], cause: str = "") -> Decision:
    if machine.can_power:
        return Decision(REBOOT, faults, cause)
    return Decision(HOLD, faults, f"{cause} Switch its machine off and on.".strip())


def _continued(record: RepairRecord, machine: Machine, has_faults: bool) -> Decision | None:
    """How an earlier repair goes on. None if the verdict decides anew."""
    if record.action == MAINTENANCE:
        return Decision(START, record.faults)
    if record.action == REBOOT and record.boot_id == machine.boot_id:
        return _reboot(machine, record.faults, record.note)
    if machine.is_ready and not (record.action == HOLD and has_faults):
        return Decision(PROVE, record.faults)
    return None


def decide(requested: str, machine: Machine, health: Health, record: RepairRecord | None) -> Decision:
    seen = faults_in(health, record, machine.boot_id)
    faults = seen or (record.faults if record else [])
    if requested == MAINTENANCE:
        return Decision(MAINTENANCE, faults)
    # Only its record tells the bad card from the one that may have taken its place in the guest.
    if record and record.action == SWAP and machine.can_swap:
        return Decision(SWAP, record.faults)
    if requested == REBOOT:
        return _reboot(machine, faults)
    has_faults = bool(faults_in(without_untested(health, machine.boot_id), record, machine.boot_id))
    if record and (continued := _continued(record, machine, has_faults)):
        return continued
    if not machine.is_ready:
        return _reboot(machine, faults, "The node is not Ready.")
    if seen:
        return for_faults(seen, health, machine)
    if health["verdict"] == verdicts.UNKNOWN:
        return Decision(LEAVE, note=unknown_note(health), is_refused=True)
    return Decision(LEAVE)
