"""The report as data, from the stages' records. Its keys are a stored format: later releases only add to them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils.kube.objects import timestamp
from ..providers import NETWORK_STAGES, providers_of
from ..stages.outcome import Result, finding
from ..stages.records import DIAGNOSIS, LOOK, RUN, Node, Record
from ..stages.run import Run
from ..stages.schedule import is_stopped
from ..stages.table import SEQUENCES, STAGES
from . import render, upgrade_check

FORMAT = 1
KINDS = tuple(dict.fromkeys(sequence.kind for sequence in SEQUENCES.values()))
MACHINE_STAGES = ("passthrough_vm", "bare_metal")
PLANNED_IN_CHECK_MODE = ("removal", "upgrade", "uninstall", "repair")
# By the result of a node's tenancy test.
GUARD = {"passed": "proved", "busy": "no leak, busy", "failed": "FAILED", "untested": "not tested"}


@dataclass
class Cell:
    """One node at one stage."""

    failure: str = ""
    note: str = ""
    changes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


def _counting(run: Run, kind: str) -> Iterator[Record]:
    """A run does not take a look for a deed. It keeps what a look has refused, and a stage that had nothing to do."""
    last_attempt = {(record.stage, record.node): record.attempt for record in run.history}
    taken = {record.stage for record in run.history if record.phase == RUN}
    reports_looks = run.description.predicts or kind in ("plan", "diagnosis")
    for record in run.history:
        is_look = (record.phase == LOOK and (record.stage in taken or not reports_looks)) or (
            record.predicted and not reports_looks
        )
        if not record.ok:
            yield from [record] if record.attempt == last_attempt[record.stage, record.node] else ()
        elif not is_look:
            yield record
        elif record.stage not in taken and record.node is None:
            yield replace(record, changes=[], details={"findings": record.details.get("findings", [])})
        elif record.stage in (*NETWORK_STAGES, *MACHINE_STAGES) and run.foresees_no_change(record.stage):
            yield record


def _cells(node: Node, records: Sequence[Record], kind: str) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    for record in records:
        is_foreign = record.stage in MACHINE_STAGES and node.get("provider") not in providers_of(record.stage)
        is_shown = record.stage not in ("preflight", "diagnosis") or record.stage == kind
        if record.phase == DIAGNOSIS and kind != "diagnosis":
            continue
        if record.node in (None, node["name"]) and (not record.ok or (record.node and is_shown and not is_foreign)):
            cell = cells.setdefault(record.stage, Cell())
            cell.failure = cell.failure or ("" if record.ok else record.reason)
            cell.note = record.reason or cell.note
            cell.changes += [change for change in record.changes if record.node and change not in cell.changes]
            cell.details |= record.details
    for cell in cells.values() if kind == "diagnosis" else ():
        # What a run would still have to do on the site's servers is a broken link.
        if cell.changes and not cell.failure:
            cell.failure, cell.changes = f"Not yet done: {'; '.join(cell.changes)}. Run site.yml.", []
    return {stage: cells[stage] for stage in STAGES if stage in cells}


def _left_of(node: Node, records: Sequence[Record]) -> list[str]:
    """A part counts as removed only if a record says so. Another team's DHCP server has only been asked."""
    own = [record for record in records if record.node == node["name"]]
    done = {r.stage for r in own if r.phase == RUN} - {r.stage for r in own if not r.ok}
    dhcp = providers_of("dhcp_reservations").get(node["served"].get("dhcp_reservations", {}).get("provider"))
    gone = {
        "Node or machine": node.get("is_deleted") and all(r.ok for r in own if r.stage in MACHINE_STAGES),
        "DHCP reservation": "dhcp_reservations" in done and dhcp and not dhcp.only_asks,
        "DNS records": "dns_records" in done,
    }
    return [part for part, is_gone in gone.items() if not is_gone]


def _result(node: Node, cells: Mapping[str, Cell], kind: str, run: Run, left: Sequence[str]) -> str:
    if failed := [cell.details.get("finding") or stage for stage, cell in cells.items() if cell.failure]:
        return f"FAILED at {failed[0]}"
    if is_stopped(run) and any(not record.ok for record in run.records):
        return "not started"
    if node["host"] and node["host"] not in run.alive:
        return f"FAILED after {list(cells)[-1]}" if cells else "FAILED early"
    if node["name"] in run.out_for_repair:
        return "out for repair"
    if (kind == "removal" and len(left) == 3) or (kind == "repair" and "repair" not in node):
        return "untouched"
    if "repair_result" in node and not (run.description.predicts and node.get("is_left_cordoned")):
        return str(node["repair_result"])
    if kind in ("plan", render.KIND) or (run.description.predicts and kind in PLANNED_IN_CHECK_MODE):
        return "planned"
    test = cells.get("repair" if kind == "repair" else "smoke_test", Cell()).details
    tested = {"passed": "ROCm passed" if test.get("vendor") == "amd" else "CUDA passed", "busy": "busy, not tested"}
    if cells.get("diagnosis", Cell()).details.get("finding") == "install-in-progress":
        return "still installing"
    by_kind = {"diagnosis": "no broken link", "removal": "incomplete" if left else "removed"}
    return by_kind.get(kind) or tested.get(test.get("result", ""), "done, not tested")


def _health(node: Node, records: Sequence[Record]) -> dict[str, Any]:
    """The last verdict. With the hypervisor, its cards are the node's acceptance record."""
    seen = [
        record.details["health"] for record in records if record.node == node["name"] and "health" in record.details
    ]
    last = seen[-1] if seen else {"verdict": None, "cards": []}
    own = (record.details.get("untested", {}) for record in records if record.node == node["name"])
    untested = {address: omission for omissions in own for address, omission in omissions.items()}
    added = [{"hypervisor": node.get("hypervisor"), "untested": untested.get(c["address"])} for c in last["cards"]]
    return {
        "health": last["verdict"],
        "cards": [{"load": None, **card, **more} for card, more in zip(last["cards"], added)],
    }


def _repair_of(node: Node) -> dict[str, Any]:
    """`faults` has the evidence from before the repair."""
    plan, left = node.get("repair", {}), ["cordoned"] if node.get("is_left_cordoned") else []
    return {"action": plan.get("action"), "faults": plan.get("faults", []), "left": left}


def _in_order(kind: str, changes: list[dict[str, Any]], records: Sequence[Record]) -> list[dict[str, Any]]:
    if kind == "repair":
        taken = (record for record in records if record.phase != LOOK)
        return [{"stage": r.stage, "node": r.node, "change": change} for r in taken for change in r.changes]
    order = STAGES[::-1] if kind == "removal" else STAGES
    return sorted(changes, key=lambda change: (change["stage"] not in STAGES[:2], order.index(change["stage"])))


def _row(node: Node, cells: Mapping[str, Cell], kind: str, run: Run, records: Sequence[Record]) -> dict[str, Any]:
    seen = {key: value for cell in cells.values() for key, value in cell.details.items() if value}
    count = seen.get("cards") or sum(seen.get("allocatable", {}).values())
    shared = {record.stage for record in records if record.node is None and record.changes}
    changed = "planned" if kind == "plan" or run.description.predicts else "changed"
    left = _left_of(node, records) if kind == "removal" else []
    return {
        "name": node["name"],
        "address": node.get("ip"),
        "gpus": f"{count} x {seen.get('product', 'GPU')}" if count else None,
        "driver": seen.get("driver"),
        "result": _result(node, cells, kind, run, left),
        "guard": GUARD.get(cells.get("gpu_tenancy", Cell()).details.get("result", "")),
        **_health(node, records),
        **({"left": left} if kind == "removal" else {}),
        **(_repair_of(node) if kind == "repair" else {}),
        "stages": {
            stage: {
                "state": "failed" if cell.failure else changed if cell.changes or stage in shared else "ok",
                "reason": cell.failure or cell.note,
            }
            for stage, cell in cells.items()
        },
    }


def _failures(cells: Mapping[str, Mapping[str, Cell]], records: Sequence[Record]) -> Iterator[dict[str, str]]:
    nodes: dict[tuple[str, str], list[str]] = {}
    for name, own in cells.items():
        for stage, cell in own.items():
            if cell.failure and not (cell.details.get("finding") or cell.details.get("has_findings")):
                nodes.setdefault((stage, cell.failure), []).append(name)
    for record in records:
        if not record.ok and record.node not in cells and not record.details.get("finding"):
            nodes.setdefault((record.stage, record.reason), [record.node or "the cluster"])
    return (finding(stage, "error", ", ".join(names), failure) for (stage, failure), names in nodes.items())


def _pause_findings(pauses: Result, finishing: Sequence[str], is_plan: bool) -> Iterator[dict[str, str]]:
    """`pauses` is what a look at the end found. In a plan, the run's own rollouts are `finishing` theirs."""
    if pauses.get("failed"):
        yield finding("unknown", "warning", "the MachineConfigPools", pauses["msg"])
    for entry in pauses.get("stuck", ()):
        severity = "warning" if is_plan and entry["pool"] in finishing else "error"
        yield finding("pool-paused", severity, f"MachineConfigPool {entry['pool']}", entry["reason"])
    for pool in pauses.get("resumed", ()) if not is_plan else ():
        remedy = "Run site.yml with the tag preflight, which resumes it."
        yield finding("pool-paused", "error", f"MachineConfigPool {pool}", "An interrupted run has paused it.", remedy)


def _gpus(nodes: Sequence[Result]) -> list[dict[str, Any]]:
    return [
        {
            "node": node["name"],
            "model": node["model"],
            "resource": resource,
            "allocatable": count,
            "used": node["requested"].get(resource, 0),
            "free": node["free"][resource],
        }
        for node in nodes
        for resource, count in node["allocatable"].items()
    ]


def _nodes(run: Run, kind: str, records: Sequence[Record], gpus: Result) -> list[Node]:
    """A play without nodes is about those of the cluster, and an upgrade about all that it reaches."""
    nodes = {node["name"]: node for node in run.play_nodes}
    others = [record.node for record in records if record.node] if kind == "upgrade" or not nodes else []
    if SEQUENCES[run.description.sequence].finds_nodes:
        # One that failed as it was found has taken no further step.
        others = [r.node for r in records if r.node and (kind == "uninstall" or (r.stage == "nfd" and not r.ok))]
    elif not (nodes or others):
        others = [node["name"] for node in gpus.get("nodes", ())]
    return list(({name: {"name": name, "host": "", "served": {}} for name in others} | nodes).values())


def document(kind: str, run: Run, gpus: Result | None, pauses: Result | None) -> dict[str, Any]:
    """`gpus` and `pauses` are the results of gpu_cluster_info and of the look for paused pools, after the last step."""
    records, gpus = list(_counting(run, kind)), gpus or {}
    is_plan = kind == "plan" or (run.description.predicts and kind in PLANNED_IN_CHECK_MODE)

    def gathered(key: str, stages: Sequence[str] = STAGES) -> list[Any]:
        values = [value for record in records if record.stage in stages for value in record.details.get(key, ())]
        return list({repr(value): value for value in values}.values())

    nodes = _nodes(run, kind, records, gpus)
    cells = {node["name"]: _cells(node, records, kind) for node in nodes}
    # Of a change that is foreseen twice, the second is where the run makes it.
    shared = [
        (record.stage, change)
        for record in reversed(records)
        if record.node is None
        for change in reversed(record.changes)
    ]
    changes = [{"stage": stage, "node": None, "change": change} for stage, change in reversed(dict.fromkeys(shared))]
    changes += [
        {"stage": stage, "node": name, "change": change}
        for name, own in cells.items()
        for stage, cell in own.items()
        for change in cell.changes
    ]
    findings = [*_failures(cells, records), *gathered("findings")]
    if kind not in (upgrade_check.KIND, render.KIND):
        findings += _pause_findings(pauses or run.latest("pauses", {}), gathered("rolled_out_pools"), is_plan)
    if gpus.get("failed"):
        findings.append(finding("unknown", "warning", "the use of the GPUs", gpus["msg"]))
    if kind == "plan" and nodes and not any(cells.values()):
        remedy = "Check --tags and --skip-tags against the stages' names."
        findings.append(finding("nothing-looked-at", "error", "the plan", "It has looked at no stage.", remedy))
    rows = [_row(node, cells[node["name"]], kind, run, records) for node in nodes]
    report = {
        "format": FORMAT,
        "kind": kind,
        "predicted": is_plan,
        "time": timestamp(),
        "ok": bool(run.alive)
        and not any(row["result"].startswith("FAILED") for row in rows)
        and all(f["severity"] != "error" and (kind, f["id"]) != ("diagnosis", "unknown") for f in findings),
        "cluster": run.latest("cluster", {}),
        "stages": [stage for stage in STAGES if any(stage in own for own in cells.values())],
        "nodes": rows,
        "changes": _in_order(kind, changes, records),
        "file_diffs": gathered("diffs", NETWORK_STAGES),
        "object_diffs": gathered(
            "diffs", [stage for stage in STAGES if stage not in (*NETWORK_STAGES, *MACHINE_STAGES)]
        ),
        "operators": gathered("operators"),
        **{key: sorted(gathered(key)) for key in ("reboots", "driver_restarts", "gpu_pods_ended")},
        "drain_forecast": gathered("drain_forecast"),
        "gpus": _gpus(gpus.get("nodes", ())),
        "findings": sorted(findings, key=lambda own: own["severity"] != "error"),
    }
    if kind == render.KIND:
        return {**report, "tree": run.latest("tree")}
    return upgrade_check.with_readiness(report, run) if kind == upgrade_check.KIND else report
