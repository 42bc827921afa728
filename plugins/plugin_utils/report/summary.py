"""A report for people: lines for the terminal, and a page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2

from . import render, upgrade_check
from .tables import printable, table

Report = Mapping[str, Any]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _finding(finding: Mapping[str, Any]) -> str:
    rule = "" if finding["id"] == finding["severity"] else f" ({finding['id']})"
    subject = f"{finding['object']}: " if finding["object"] else ""
    return (
        f"{finding['severity'].upper()}{rule} {subject}{finding['evidence'].rstrip('.')}. {finding['remedy']}".strip()
    )


def verdict(report: Report) -> str:
    if report["kind"] == upgrade_check.KIND:
        return upgrade_check.readiness_verdict(report)
    nodes, severities = report["nodes"], [finding["severity"] for finding in report["findings"]]
    failed = sum(node["result"].startswith("FAILED") for node in nodes)
    counts = {"error": severities.count("error"), "warning": severities.count("warning")}
    parts = [f"{failed} of {_count(len(nodes), 'node')} failed" if failed else _count(len(nodes), "node")]
    parts = [] if report["kind"] == "uninstall" else parts
    if report["kind"] in ("plan", "run", "removal", "uninstall", "repair"):
        parts.append(_count(len(report["changes"]), "change") + " to make" * report["predicted"])
    parts = [render.tree_summary(report)] if report["kind"] == render.KIND else parts
    parts += [_count(number, noun) for noun, number in counts.items() if number]
    place = f" on {report['cluster']['domain']}" if report["cluster"] else ""
    return f"{'OK' if report['ok'] else 'FAILED'}: the {report['kind']}{place}. {', '.join(parts)}."


def _sections(report: Report) -> Iterator[str]:
    is_plan = report["predicted"]
    sections = {
        "Findings": list(map(_finding, report["findings"])),
        "Reboots": report["reboots"] or ["none"] * is_plan,
        "Drain forecast": is_plan and [f"{drain['node']}: {drain['verdict']}" for drain in report["drain_forecast"]],
        "Driver restarts": report["driver_restarts"] or ["none"] * is_plan,
        "GPU pods that end": report["gpu_pods_ended"],
        "Operators": is_plan and report["operators"],
        "Changes": is_plan
        and (table(report["changes"], ["stage", "node", "change"]) if report["changes"] else ["none"]),
    }
    if report["kind"] == upgrade_check.KIND:
        sections = {"Findings": sections["Findings"], **upgrade_check.readiness_sections(report)}
    sections |= render.tree_sections(report) if report["kind"] == render.KIND else {}
    for heading, lines in sections.items():
        yield from [f"{heading}:", *(f"  {line}" for line in lines)] if lines else ()


def summary(report: Report, with_diffs: bool = False) -> list[str]:
    """A plan is read from its start, and a run from its end."""
    nodes = [{**node, "node": node["name"]} for node in report["nodes"]]
    by_kind = {"removal": ["result", "left"], "upgrade": ["driver", "result"], "repair": ["action", "result", "left"]}
    columns = by_kind.get(report["kind"], ["address", "gpus", "driver", "result"])
    rows = table(nodes, ["node", *columns, *(key for key in ("guard", "health") if any(node[key] for node in nodes))])
    rows = [] if report["kind"] in ("uninstall", upgrade_check.KIND, render.KIND) else rows
    if report["predicted"]:
        diffs = [f"\n{diff.rstrip()}" for diff in (*report["file_diffs"], *report["object_diffs"]) if with_diffs]
        return list(map(printable, [verdict(report), *rows, "", *_sections(report), *diffs]))
    return list(map(printable, [*_sections(report), *rows, verdict(report)]))


def page(report: Report) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    return environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8")).render(report=report)
