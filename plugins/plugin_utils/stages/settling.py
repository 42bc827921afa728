"""Stores a task's outcome, and tells the user what is new in it."""

from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ..report.tables import printable
from .call import Call
from .outcome import Outcome, Result, records_of
from .records import save_records


def settle(call: Call, outcome: Outcome, result: Result, predicted: bool) -> dict[str, Any]:
    """The task's result. It never fails, since Ansible would fail every host for one node's problem."""
    shown = {note for record in call.run.history for note in record.details.get("notes", ())}
    outcome.cluster.details["notes"] = notes = [note for note in outcome.notes if note not in shown]
    records = list(records_of(call, outcome, predicted))
    save_records(records)
    for note in notes:
        Display().display(f"  {printable(note)}")
    nodes_by_reason: dict[str, list[str]] = {}
    for record in records:
        if not record.ok:
            nodes_by_reason.setdefault(record.reason, []).append(record.node or "the cluster")
    for reason, nodes in nodes_by_reason.items():
        Display().display(f"  FAILED for {', '.join(nodes)}: {printable(reason)}", color="red")

    settled = {key: value for key, value in result.items() if key not in ("unreachable", "exception")}
    # Some changes, such as a join, are foreseen from a result that itself changes nothing.
    changed = result.get("changed") or (predicted and any(record.changes for record in records))
    if call.item["quiet"]:
        settled.pop("diff", None)
    return settled | {"failed": False, "changed": bool(changed and not call.item["quiet"])}
