"""The findings of an upgrade check, and the steps in the order in which to take them."""

from __future__ import annotations

from dataclasses import dataclass, field

READY, BLOCKED, UNKNOWN = "ready", "blocked", "unknown"
UPGRADE = "ansible-playbook -i inventory.yml gpufleet.openshift.upgrade"


@dataclass
class Checklist:
    findings: list[dict[str, str]] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        found = {finding["verdict"] for finding in self.findings}
        return next((verdict for verdict in (BLOCKED, UNKNOWN) if verdict in found), READY)

    def step(self, text: str) -> None:
        if text not in self.steps:
            self.steps.append(text)

    def note(self, verdict: str, rule: str, subject: str, evidence: str, remedy: str = "") -> None:
        """A finding whose step, if it needs one, has its place elsewhere in the order."""
        severity = "error" if verdict == BLOCKED else "warning"
        finding = {"id": rule, "severity": severity, "verdict": verdict, "object": subject}
        if (finding := finding | {"evidence": evidence, "remedy": remedy}) not in self.findings:
            self.findings.append(finding)

    def add(self, verdict: str, rule: str, subject: str, evidence: str, remedy: str) -> None:
        """A finding whose remedy is the next step."""
        self.note(verdict, rule, subject, evidence, remedy)
        self.step(remedy)
