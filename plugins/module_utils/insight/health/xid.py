"""The NVIDIA driver's error reports (Xids) in the kernel's log, with the immediate actions of NVIDIA's Xid catalog."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

from ...gpu.nvidia_faults import (
    HARMLESS,
    NEEDS_REBOOT,
    NEEDS_RESET,
    NO_POWER_CABLE,
    NVLINK_5,
    OF_THE_APPLICATION,
    OFF_THE_BUS,
    RECOVERY_CHANGED,
)
from .card import (
    ADDRESS,
    DEGRADED,
    FAILED,
    KERNEL_LOG,
    NO_ACTION,
    REBOOT,
    RESET,
    RESTART_JOB,
    Finding,
    address_in,
    off_the_bus,
)
from .nvidia_card import NvidiaCard, recovery_for
from .nvidia_smi import card_at

OUTCOMES = {
    **dict.fromkeys(NEEDS_RESET, (FAILED, RESET)),
    94: (DEGRADED, RESTART_JOB),
    NEEDS_REBOOT: (FAILED, REBOOT),
    156: (DEGRADED, RESET),
}

_XID = re.compile(rf"NVRM: Xid \((?:PCI:)?({ADDRESS})[^)]{{0,40}}\): (\d{{1,6}})\b.*")
_FALLEN = re.compile(rf"NVRM: GPU (?:at )?({ADDRESS}\.\d):? (?:GPU )?has fallen off the bus.*")
_NAMED = re.compile(rf"NVRM: The NVIDIA GPU ({ADDRESS}\.\d)")
_IDENTITY = re.compile(rf"NVRM: GPU at PCI:({ADDRESS}): (GPU-[\w-]+)")
_SERIAL = re.compile(r"NVRM: GPU Board Serial Number: (\w+)")
_NEW_RECOVERY = re.compile(r" to 0x\w+ \(([^)]*)\)")


@dataclass
class History:
    """Of one card since the driver last initialized it: each report's Xid and line."""

    uuid: str | None = None
    serial: str | None = None
    reports: list[tuple[int, str]] = field(default_factory=list)


def read_log(text: str) -> dict[str | None, History]:
    """By PCI address."""
    cards: dict[str | None, History] = defaultdict(History)
    last = None
    for line in (line for line in text.splitlines() if "NVRM: " in line):
        if xid := _XID.search(line):
            cards[address_in(xid[1])].reports.append((int(xid[2]), xid[0]))
        elif "NVRM: loading NVIDIA" in line:
            for history in cards.values():
                history.reports.clear()
        elif identity := _IDENTITY.search(line):
            # The driver names a card once after each initialization, before its first Xid.
            cards[last := address_in(identity[1])] = History(identity[2])
        elif last and (serial := _SERIAL.search(line)):
            cards[last].serial = serial[1]
        elif fallen := _FALLEN.search(line):
            cards[address_in(fallen[1])].reports.append((OFF_THE_BUS, fallen[0]))
        elif named := _NAMED.search(line):
            last = address_in(named[1])
        if last and "fallen off the bus and is not responding" in line and not xid:
            cards[last].reports.append((OFF_THE_BUS, f"NVRM: The NVIDIA GPU {last} has fallen off the bus"))
    return dict(cards)


def _recovery_in(line: str) -> tuple[str, str] | None:
    named = _NEW_RECOVERY.search(line)
    return recovery_for(named[1]) if named else None


def _since_recovery(card: NvidiaCard, reports: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """A reset leaves no line. But if the driver asked for a recovery and no longer does, one has taken place."""
    for index, (xid, line) in reversed(list(enumerate(reports))):
        if xid == RECOVERY_CHANGED and (card.needs_no_recovery or line.rstrip().endswith("(None)")):
            return reports[index + 1 :]
    return reports


def _finding(xid: int, line: str) -> Finding | None:
    if xid == OFF_THE_BUS:
        return off_the_bus(line)
    if xid == NO_POWER_CABLE:
        return Finding(f"xid-{xid}", FAILED, NO_ACTION, line, "Power the server off and check the card's power cables.")
    if xid in OF_THE_APPLICATION or xid in HARMLESS or (xid in NVLINK_5 and re.search(r" Nonfatal\s+XC", line)):
        return None
    outcome = _recovery_in(line) if xid == RECOVERY_CHANGED else (FAILED, RESET) if xid in NVLINK_5 else None
    return Finding(f"xid-{xid}", *(outcome or OUTCOMES.get(xid, (DEGRADED, NO_ACTION))), line)


def check_log(cards: list[NvidiaCard], histories: dict[str | None, History]) -> None:
    """A card that only the log knows is added if the log shows a fault of it."""
    for card in cards:
        card.checked.add(KERNEL_LOG)
    for address, history in histories.items():
        is_listed = any(card.address == address for card in cards)
        if not is_listed and not any(_finding(*report) for report in history.reports):
            continue
        card = card_at(cards, address)
        card.checked.add(KERNEL_LOG)
        if card.uuid and history.uuid and card.uuid != history.uuid:
            continue  # the log is of a card that had this address before
        card.uuid, card.serial = card.uuid or history.uuid, card.serial or history.serial
        passed: dict[int, int] = defaultdict(int)
        for xid, line in _since_recovery(card, history.reports):
            if finding := _finding(xid, line):
                card.add(finding)
            else:
                passed[xid] += 1
        for xid, count in passed.items():
            meaning = "an application's error: restart that job" if xid in OF_THE_APPLICATION else "needs no action"
            card.notes.append(f"Xid {xid} ({count} in the kernel's log), {meaning}")
