"""The report as data. Its keys are a stored format: later releases only add to them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ...module_utils.kube.objects import timestamp
from .stages import ORDER, Cell, Evidence, Result, Variables

FORMAT = 1
_READS = {
    "__verify_found": "the GPU nodes",
    "gpu_tenancy_audit": "tenancy",
    "verify_entitlement_result": "the entitlement",
    "diagnosis_result": "the diagnosis",
    "__report_gpus": "the use of the GPUs",
}
# By the result of a node's tenancy test.
_GUARD = {"passed": "proved", "busy": "no leak, busy", "failed": "FAILED", "untested": "not tested"}
KINDS = ("plan", "run", "verification", "diagnosis")


def _finding(rule: str, severity: str, subject: str, evidence: object, remedy: str = "") -> dict[str, str]:
    return {"id": rule, "severity": severity, "object": subject, "evidence": str(evidence), "remedy": remedy}


def _verdict(cells: Mapping[str, Cell], kind: str, survived: bool) -> str:
    failed = [cell.details.get("finding") or stage for stage, cell in cells.items() if cell.failure]
    if failed or not survived:
        return f"FAILED at {failed[0]}" if failed else f"FAILED after {list(cells)[-1]}" if cells else "FAILED early"
    test = cells.get("smoke_test", Cell()).details
    tested = {"passed": "ROCm passed" if test.get("vendor") == "amd" else "CUDA passed", "busy": "busy, not tested"}
    return {"plan": "planned", "diagnosis": "no broken link"}.get(kind) or tested.get(
        test.get("result", ""), "done, not tested"
    )


def _row(node: Result, cells: Mapping[str, Cell], kind: str, survived: bool, shared: Collection[str]) -> dict[str, Any]:
    """`shared`: the stages that change something for the whole cluster."""
    seen = {key: value for cell in cells.values() for key, value in cell.details.items() if value}
    count = seen.get("cards") or sum(seen.get("allocatable", {}).values())
    changed = "changed" if kind == "run" else "planned"
    return {
        "name": node["name"],
        "address": node.get("ip"),
        "gpus": f"{count} x {seen.get('product', 'GPU')}" if count else None,
        "driver": seen.get("driver"),
        "result": _verdict(cells, kind, survived),
        "guard": _GUARD.get(cells.get("gpu_tenancy", Cell()).details.get("result", "")),
        "stages": {
            stage: {
                "state": "failed" if cell.failure else changed if cell.changes or stage in shared else "ok",
                "reason": cell.failure or cell.note,
            }
            for stage, cell in cells.items()
        },
    }


def _tenancy_findings(audit: Result, strict: bool) -> Iterator[dict[str, str]]:
    if audit.get("nvidia_nodes") and not audit["guarded"]:
        severity, remedy = (
            "error" if audit["enforced"] and strict else "warning",
            "Run site.yml with gpu_tenancy_mode: protect.",
        )
        yield _finding("not-guarded", severity, "the cluster", " ".join(audit["problems"]), remedy)
    if exposed := sorted({entry["pod"] for entry in audit.get("exposed", ()) if not entry["platform"]}):
        yield _finding(
            "exposed", "warning", f"{len(exposed)} pods", f"could see GPUs unasked: {', '.join(exposed[:20])}"
        )
    for space in audit.get("namespaces", ()):
        yield from (_finding("quota", "warning", f"Namespace {space['name']}", note) for note in space["notes"])


def _pause_findings(pauses: Result, evidence: Evidence, kind: str) -> Iterator[dict[str, str]]:
    """`pauses` is what a look at the end found. In a plan, the run's own rollouts will finish theirs."""
    if pauses.get("msg") and "stuck" not in pauses:
        yield _finding("unknown", "warning", "the MachineConfigPools", pauses["msg"])
    finishing = {pool["name"] for pool in evidence.gathered("pools")} if kind == "plan" else set()
    for entry in pauses.get("stuck", ()):
        severity = "warning" if entry["pool"] in finishing else "error"
        yield _finding("pool-paused", severity, f"MachineConfigPool {entry['pool']}", entry["reason"])
    for pool in pauses.get("resumed", ()) if kind != "plan" else ():
        remedy = "Run site.yml with the tag preflight, which resumes it."
        yield _finding("pool-paused", "error", f"MachineConfigPool {pool}", "An interrupted run has paused it.", remedy)


def _findings(variables: Variables, evidence: Evidence, kind: str) -> Iterator[Mapping[str, Any]]:
    yield from evidence.gathered("findings")
    yield from _pause_findings(variables.get("__report_pauses") or {}, evidence, kind)
    for entry in evidence.gathered("differences"):
        said = f"{entry['path']} is {entry['found']}, and {entry['source']} wants {entry['wanted']}"
        yield _finding("recipe-differs", "warning", entry["object"], said, "Set recipes_apply to apply it.")
    if missing := (variables.get("preflight_access") or {}).get("missing"):
        remedy = "Run site.yml with an account that has rbac/run.yml."
        yield _finding("permissions", "warning", "this account", f"the run may need: {'; '.join(missing)}", remedy)
    entitlement = variables.get("verify_entitlement_result") or {}
    for name, subject in _READS.items():
        if "msg" in (result := variables.get(name) or {}) and (result.get("failed") or name == "__report_gpus"):
            yield _finding("unknown", "warning" if name == "__report_gpus" else "error", subject, result["msg"])
    if entitlement.get("missing"):
        yield _finding("entitlement", "error", "the cluster", entitlement["reason"], "Set entitlement_certificate.")
    yield from _tenancy_findings(variables.get("gpu_tenancy_audit") or {}, kind == "verification")
    results = [variables.get("preflight_result") or {}, entitlement, *evidence.server_results()]
    warnings = [
        *(warning for result in results for warning in result.get("warnings", ())),
        *evidence.gathered("warnings"),
    ]
    yield from (_finding("warning", "warning", "", warning) for warning in dict.fromkeys(map(str, warnings)))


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


def _failures(cells: Mapping[str, Mapping[str, Cell]]) -> Iterator[dict[str, str]]:
    nodes: dict[tuple[str, str], list[str]] = {}
    for name, own in cells.items():
        for stage, cell in own.items():
            if cell.failure and not cell.details.get("finding"):
                nodes.setdefault((stage, cell.failure), []).append(name)
    return (_finding(stage, "error", ", ".join(names), failure) for (stage, failure), names in nodes.items())


def document(
    kind: str,
    nodes: Sequence[Result],
    variables: Variables,
    of_host: Mapping[str, Variables],
    survivors: Collection[str],
) -> dict[str, Any]:
    evidence = Evidence(variables, of_host, kind)
    cells = {node["name"]: evidence.cells(node) for node in nodes}
    for node in nodes:
        own = cells[node["name"]]
        for stage, problem in (of_host.get(node["host"], {}).get("__look_problems") or {}).items():
            own[stage] = Cell(problem, changes=own.get(stage, Cell()).changes)
        for stage, cell in own.items() if kind == "diagnosis" else ():
            # What a run would still have to do on the site's servers is a broken link.
            if cell.changes and not cell.failure:
                own[stage] = Cell(f"Not yet done: {'; '.join(cell.changes)}. Run site.yml.")
        shown = [stage for stage in ORDER if stage != "diagnosis" or kind == stage]
        cells[node["name"]] = {stage: own[stage] for stage in shown if stage in own}
    pauses = variables.get("__report_pauses" if kind == "plan" else "preflight_pauses") or {}
    shared = [("preflight", f"resume the pool {pool}") for pool in pauses.get("resumed", ())]
    shared += dict.fromkeys(evidence.cluster_changes())
    changes = [{"stage": stage, "node": None, "change": change} for stage, change in shared]
    changes += [
        {"stage": stage, "node": name, "change": change}
        for name, own in cells.items()
        for stage, cell in own.items()
        for change in cell.changes
    ]
    findings = [*_failures(cells), *map(dict, _findings(variables, evidence, kind))]
    if kind == "plan" and not any(cells.values()):
        remedy = "Check --tags and --skip-tags against the stages' names."
        findings.append(_finding("nothing-looked-at", "error", "the plan", "It has looked at no stage.", remedy))
    vm_drains = {node["name"]: drain for node in nodes if (drain := evidence.vm_drain(node))}
    findings += [
        _finding("drain", "warning", name, cost) for name, drain in vm_drains.items() for cost in drain["costs"]
    ]
    rows = [
        _row(node, cells[node["name"]], kind, node["host"] not in of_host or node["host"] in survivors, dict(shared))
        for node in nodes
    ]
    diffs = (diff for result in evidence.server_results() for diff in _listed(result.get("diff")))
    return {
        "format": FORMAT,
        "kind": kind,
        "time": timestamp(),
        "ok": bool(survivors)
        and not any(row["result"].startswith("FAILED") for row in rows)
        and all(f["severity"] != "error" and (kind, f["id"]) != ("diagnosis", "unknown") for f in findings),
        "cluster": dict((variables.get("preflight_result") or {}).get("cluster") or {}),
        "stages": [stage for stage in ORDER if any(stage in own for own in cells.values())],
        "nodes": rows,
        "changes": sorted(changes, key=lambda change: ORDER.index(str(change["stage"]))),
        "file_diffs": [diff["prepared"] for diff in diffs if diff.get("prepared")],
        "operators": [step["csv"] for steps in evidence.steps.values() for step in steps if step.get("csv")],
        "reboots": sorted(
            {*evidence.gathered("rebooted"), *(node["name"] for node in nodes if evidence.restarts_vm(node))}
        ),
        "driver_restarts": sorted(set(evidence.gathered("restarts"))),
        "gpu_pods_ended": sorted(set(evidence.gathered("gpu_pods"))),
        "drain_forecast": [
            {"node": node["name"], "verdict": node["verdict"], "blockers": [b["message"] for b in node["blockers"]]}
            for node in evidence.gathered("forecast")
        ]
        + [
            {"node": name, "verdict": drain["verdict"], "blockers": [drain["reason"]] if drain["reason"] else []}
            for name, drain in vm_drains.items()
        ],
        "gpus": _gpus((variables.get("__report_gpus") or {}).get("nodes", ())),
        "findings": sorted(findings, key=lambda finding: finding["severity"] != "error"),
    }


def _listed(diff: Any) -> Sequence[Result]:
    return [diff] if isinstance(diff, Mapping) else diff or ()
