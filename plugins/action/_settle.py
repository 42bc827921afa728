"""Records the outcome of tasks whose modules are not ours. Those of our own modules are recorded as they run.

Arguments, all optional:
    result: a module's result. A failure fails the step's nodes, and outcome.py has the form for single nodes.
    rejected: a loop's results. Each with a `msg` fails the node whose FQDN is its item's `host`.
    reason, unreachable, changes, learned: the same for all the step's nodes. A reason fails them.
    notes: lines for the terminal.
    details: kept for the whole cluster.
"""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.stages.call import Call
from ..plugin_utils.stages.outcome import usual_outcome
from ..plugin_utils.stages.settling import settle


class ActionModule(ActionBase):
    _requires_connection = False
    _VALID_ARGS = frozenset(("result", "rejected", "reason", "unreachable", "changes", "learned", "notes", "details"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        call, arguments = Call.load(task_vars or {}, self._templar.template), self._task.args
        result = arguments.get("result", {})
        if failed_items := [
            item for item in result.get("results", ()) if item.get("failed") or item.get("unreachable")
        ]:
            result = failed_items[0]
        outcome = usual_outcome(call, result)
        outcome.notes = list(arguments.get("notes", ()))
        outcome.cluster.details |= arguments.get("details", {})
        for node in call.nodes:
            entry = outcome.nodes[node["name"]]
            entry.changes += arguments.get("changes", ())
            entry.learn(**arguments.get("learned", {}))
            errors = [
                own["msg"]
                for own in arguments.get("rejected", ())
                if own.get("msg") and own["item"]["host"] == node["fqdn"]
            ]
            if reason := arguments.get("reason") or " ".join(f"The update failed: {error}." for error in errors):
                entry.fail(reason)
                entry.details["unreachable"] = arguments.get("unreachable", False)
        return settle(call, outcome, {}, bool(self._task.check_mode))
