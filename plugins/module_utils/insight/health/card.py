"""A card, what was found on it, and the verdict that follows."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from ...errors import GpuFleetError
from ...gpu.gpu_request import pci_address

# Each from the mildest to the gravest.
VERDICTS = HEALTHY, UNKNOWN, DEGRADED, FAILED = ("healthy", "unknown", "degraded", "failed")
ACTIONS = NO_ACTION, RESTART_JOB, RESET, REBOOT, REPLACE = ("none", "restart-job", "reset", "reboot", "replace")
REMEDIES = {
    NO_ACTION: "Nothing is needed now. If it recurs, open a case with the vendor.",
    RESTART_JOB: "Restart the job that was using the card.",
    RESET: "Drain the node, then reset the card or reboot the node.",
    REBOOT: "Drain the node and reboot it. If it recurs, open a case with the vendor.",
    REPLACE: "Drain the node and have the card replaced. The vendor will ask for its serial number and this evidence.",
}
CHECKS = ECC, MEMORY_REPAIR, PCIE, SLOWDOWN, LINKS, FABRIC, KERNEL_LOG = (
    "ecc",
    "memory-repair",
    "pcie",
    "slowdown",
    "links",
    "fabric",
    "kernel-log",
)
MAX_EVIDENCE = 400
ADDRESS = r"(?:[0-9A-Fa-f]{4,8}:)?[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}"
_NOT_AVAILABLE = re.compile(r"\[?(|n/a|not supported|requested functionality has been deprecated)\]?", re.IGNORECASE)


def available(value: Any) -> str | None:
    """The value as text, or None where the tool says that the card has no such value."""
    text = "" if value is None else " ".join(str(value).split())
    return None if _NOT_AVAILABLE.fullmatch(text) else text


def address_in(text: Any) -> str | None:
    """As sysfs spells it. The kernel's Xid lines leave out the function."""
    try:
        return pci_address(text if "." in str(text) else f"{text}.0")
    except GpuFleetError:
        return None


def excerpt(text: str) -> str:
    words = " ".join("".join(c if c.isprintable() else " " for c in text.strip()[: 4 * MAX_EVIDENCE]).split())
    return words if len(words) <= MAX_EVIDENCE else f"{words[:MAX_EVIDENCE]}..."


def gravest(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index, default=HEALTHY)


@dataclass(frozen=True)
class Finding:
    id: str
    verdict: str
    action: str
    evidence: str
    remedy: str = ""

    def as_data(self) -> dict[str, str]:
        return {**asdict(self), "evidence": excerpt(self.evidence), "remedy": self.remedy or REMEDIES[self.action]}


def unreadable(evidence: str, remedy: str = "Run the vendor's tool on the node, and read its output.") -> Finding:
    return Finding("unreadable", UNKNOWN, NO_ACTION, evidence, remedy)


def off_the_bus(evidence: str) -> Finding:
    return Finding("off-the-bus", FAILED, REBOOT, evidence)


def narrow_link(width: int, full_width: int) -> Finding:
    remedy = "Power the server off, reseat the card and its riser, and check that the slot is wired for the full width."
    return Finding("pcie-width", DEGRADED, NO_ACTION, f"the PCIe link runs at x{width} of x{full_width}", remedy)


def too_hot(evidence: str) -> Finding:
    return Finding("thermal-slowdown", DEGRADED, NO_ACTION, evidence, "Check the server's fans and air flow.")


@dataclass
class Card:
    vendor: str | None = None
    address: str | None = None
    uuid: str | None = None
    serial: str | None = None
    model: str | None = None
    findings: list[Finding] = field(default_factory=list)
    # What was seen and is no fault of the card.
    notes: list[str] = field(default_factory=list)
    checked: set[str] = field(default_factory=set)
    is_mig: bool = False
    is_in_use: bool = False
    # The PCIe link's highest generation in this server, and its width.
    link: str | None = None
    # Its recorded test under load.
    load: dict[str, Any] | None = None

    def add(self, finding: Finding) -> None:
        """The first evidence of a condition is enough."""
        if (finding.id, finding.verdict, finding.action) not in ((f.id, f.verdict, f.action) for f in self.findings):
            self.findings.append(finding)

    def require_readings(self, evidence: str, remedy: str) -> None:
        """A card is not healthy merely because nothing could be checked."""
        if not self.findings and not self.checked & {ECC, PCIE, SLOWDOWN}:
            self.add(unreadable(evidence, remedy))

    @property
    def verdict(self) -> str:
        return gravest(finding.verdict for finding in self.findings)

    def as_data(self) -> dict[str, Any]:
        findings = sorted(self.findings, key=lambda f: (-VERDICTS.index(f.verdict), -ACTIONS.index(f.action)))
        return {
            **{key: getattr(self, key) for key in ("address", "uuid", "serial", "vendor", "model", "verdict")},
            "action": max((finding.action for finding in findings), key=ACTIONS.index, default=NO_ACTION),
            "findings": [finding.as_data() for finding in findings],
            "notes": list(map(excerpt, self.notes)),
            "checked": [check for check in CHECKS if check in self.checked],
            **({"load": self.load} if self.load else {}),
        }
