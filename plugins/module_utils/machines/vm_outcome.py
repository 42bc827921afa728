"""What a provider's call has done to each VM, and the part of its result that all providers share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ..errors import GpuFleetError

Plan = TypeVar("Plan")


@dataclass
class Outcome(Generic[Plan]):
    reason: str = ""
    plan: Plan | None = None
    existed: bool = False
    actions: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def recording_failure(self) -> Iterator[None]:
        """One VM's failure does not stop the others."""
        try:
            yield
        except GpuFleetError as error:
            self.reason = str(error)

    def as_data(self, name: str) -> dict[str, Any]:
        return {
            "name": name,
            "ok": not self.reason,
            "reason": self.reason,
            "changed": bool(self.actions),
            "actions": self.actions,
            "existed": self.existed,
        }


def call_result(vms: list[dict[str, Any]], server: str, diff_mode: bool) -> dict[str, Any]:
    lines = (f"{vm['name']}: {action}\n" for vm in vms for action in vm["actions"])
    diff = {"diff": {"before": "", "after": "".join(lines), "after_header": server}} if diff_mode else {}
    return {"changed": any(vm["changed"] for vm in vms), "vms": vms, **diff}
