"""Turns a task's result into records. A module needs no code here if it answers in the usual form.

That is `nodes` or `vms`, each with `name`, `ok`, `reason` and `changes` or `actions`, and for the whole cluster
`steps` or `written`. translations/ has the modules that answer otherwise, or tell more.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..report.diffs import diff_texts
from .call import Call
from .records import Node, Record

Result = Mapping[str, Any]
NODE_DETAILS = ("result", "cards", "allocatable", "product", "driver", "vendor", "finding", "learned")
# A module's lists, by their names in a report.
DISRUPTION = {"rebooted": "reboots", "restarts": "driver_restarts", "gpu_pods": "gpu_pods_ended"}


def finding(rule: str, severity: str, subject: str, evidence: object, remedy: str = "") -> dict[str, str]:
    return {"id": rule, "severity": severity, "object": subject, "evidence": str(evidence), "remedy": remedy}


@dataclass
class Entry:
    ok: bool = True
    reason: str = ""
    changes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    # Unless it is the step's own.
    stage: str = ""

    def fail(self, reason: str) -> None:
        self.ok, self.reason = False, reason

    def learn(self, **facts: Any) -> None:
        """They join the node's description, for the later steps."""
        self.details.setdefault("learned", {}).update(facts)


@dataclass
class Outcome:
    cluster: Entry
    nodes: dict[str, Entry]
    # Lines for the terminal.
    notes: list[str] = field(default_factory=list)

    def add(self, key: str, *values: Any) -> None:
        self.cluster.details.setdefault(key, []).extend(values)


def _cluster_entry(result: Result) -> Entry:
    # A plan cannot know the InstallPlan's name.
    changes = [re.sub(r"InstallPlan \S+ for", "InstallPlan for", step) for step in result.get("steps", ())]
    changes += [f"write {step}" if step[:1].isupper() else step for step in result.get("written", ())]
    forecast = [
        {"node": node["name"], "verdict": node["verdict"], "blockers": [own["message"] for own in node["blockers"]]}
        for node in result.get("forecast") or ()
    ]
    warnings = [finding("warning", "warning", "", warning) for warning in result.get("warnings") or ()]
    details = {
        **{key: result.get(own) for own, key in DISRUPTION.items()},
        "changed": result.get("changed"),
        "operators": [result["csv"]] if result.get("csv") else None,
        "drain_forecast": forecast,
        "findings": [*(result.get("findings") or ()), *warnings],
        "rolled_out_pools": [pool["name"] for pool in result.get("pools") or ()],
        "diffs": list(diff_texts(result.get("diff"))),
    }
    is_done = not result.get("failed") or result.get("changed")
    return Entry(changes=changes if is_done else [], details={key: value for key, value in details.items() if value})


def usual_outcome(call: Call, result: Result) -> Outcome:
    outcome = Outcome(_cluster_entry(result), {node["name"]: Entry() for node in call.nodes})
    if result.get("failed") or result.get("unreachable"):
        is_unreachable = bool(result.get("unreachable"))
        said = str(result.get("msg", "")).strip() or "It failed and gave no reason."
        outcome.cluster.details["module_failed"] = True
        # What goes wrong for the whole cluster stops the other vendor's nodes too.
        concerns_all = call.step.is_cluster_wide or not outcome.nodes
        for entry in [*outcome.nodes.values(), *[outcome.cluster] * concerns_all]:
            entry.fail(f"It is unreachable: {said}" if is_unreachable else said)
            entry.details |= {"unreachable": is_unreachable}
        return outcome
    names = {node.get("fqdn"): node["name"] for node in call.run.nodes}
    for own in result.get("nodes") or result.get("vms") or ():
        name = names.get(own["name"], own["name"])
        # A provider may have been told of its other callers' nodes too.
        if "ok" in own and (name in outcome.nodes or not call.provider):
            is_early = call.step.waits and call.item["predicts"]
            outcome.nodes[name] = Entry(
                own["ok"] or is_early,
                "" if is_early else own["reason"],
                list(own.get("changes") or own.get("actions") or ()),
                {key: own[key] for key in NODE_DETAILS if own.get(key)},
            )
    return outcome


def each_node(call: Call, outcome: Outcome, result: Result | None = None) -> Iterator[tuple[Node, Entry, Result]]:
    """The step's nodes, each with its entry and with what the module says of it."""
    said = {own["name"]: own for own in (result or {}).get("nodes") or (result or {}).get("vms") or ()}
    for node in call.nodes:
        yield node, outcome.nodes[node["name"]], said.get(node["name"]) or said.get(node.get("fqdn")) or {}


def records_of(call: Call, outcome: Outcome, predicted: bool) -> Iterator[Record]:
    place = f"On {call.server}: " if call.server not in ("", "localhost") else ""
    for node, entry in [(None, outcome.cluster), *outcome.nodes.items()]:
        reason = entry.reason if entry.ok else place + entry.reason
        stage, attempt = entry.stage or call.step.stage, call.run.description.attempt
        yield Record(
            stage, node, entry.ok, reason, entry.changes, predicted, entry.details, call.item["phase"], attempt
        )
