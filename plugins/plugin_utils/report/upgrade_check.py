"""What the report of an upgrade check has beyond the usual keys, and its lines for the terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ..stages.run import Run
from .tables import table

KIND = "upgrade_check"
# For a run that ended before the check.
UNCHECKED: dict[str, Any] = {
    "verdict": "unknown",
    **dict.fromkeys(("current", "target")),
    **{key: [] for key in ("path", "steps", "pools", "capacity")},
}


def with_readiness(report: Mapping[str, Any], run: Run) -> dict[str, Any]:
    readiness = run.latest("readiness", {})
    added = {key: readiness.get(key, default) for key, default in UNCHECKED.items()}
    drains = [
        {"node": node["name"], "verdict": node["verdict"], "blockers": [own["message"] for own in node["blockers"]]}
        for pool in added["pools"]
        for node in pool["nodes"]
    ]
    disruption = {"drain_forecast": drains, "reboots": sorted(drain["node"] for drain in drains)}
    return {**report, **added, **disruption, "ok": report["ok"] and added["verdict"] == "ready"}


def readiness_verdict(report: Mapping[str, Any]) -> str:
    place = f" of {report['cluster']['domain']}" if report["cluster"] else ""
    if report["target"] and report["target"] == report["current"]:
        return f"{report['verdict'].upper()}: the cluster already runs {report['current']}."
    versions = f" from {report['current']} to {report['target']}" if report["current"] and report["target"] else ""
    return f"{report['verdict'].upper()}: the upgrade{place}{versions}."


def _pool_line(pool: Mapping[str, Any]) -> str:
    verdicts = Counter(node["verdict"] for node in pool["nodes"])
    counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
    return f"{pool['name']}: {counts}; {pool['max_unavailable']} at a time" if counts else f"{pool['name']}: no nodes"


def readiness_sections(report: Mapping[str, Any]) -> dict[str, Sequence[str]]:
    columns = ["resource", "allocatable", "lowest", "lowest_while_drivers_build"]
    return {
        "Drain forecast": list(map(_pool_line, report["pools"])),
        "GPU pods that end": report["gpu_pods_ended"],
        "GPUs in service": table(report["capacity"], columns) if report["capacity"] else [],
        "Steps": [f"{number}. {step}" for number, step in enumerate(report["steps"], 1)],
    }
