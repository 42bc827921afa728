from __future__ import annotations

DOCUMENTATION = r"""
name: report_summary
short_description: A report for the terminal
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Parts that would be empty are left out. A plan also lists its changes.
options:
  _input:
    description: What the lookup P(gpufleet.openshift.run_report#lookup) returns, or a stored JSON report.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: The report is rendered
  ansible.builtin.debug:
    msg: "{{ report_result | gpufleet.openshift.report_summary }}"
"""

RETURN = r"""
_value:
  description: Lines of text, by heading.
  type: dict
"""

from collections.abc import Mapping
from typing import Any, Callable

from .table import table


def _finding(finding: Mapping[str, Any]) -> str:
    rule = "" if finding["id"] == finding["severity"] else f" ({finding['id']})"
    subject = f"{finding['object']}: " if finding["object"] else ""
    return (
        f"{finding['severity'].upper()}{rule} {subject}{finding['evidence'].rstrip('.')}. {finding['remedy']}".strip()
    )


def report_summary(report: Mapping[str, Any]) -> dict[str, Any]:
    is_plan = report["kind"] == "plan"
    nodes = [{**node, "node": node["name"]} for node in report["nodes"]]
    guard = ["guard"] if any(node.get("guard") for node in nodes) else []
    parts = {
        "changes": is_plan and (table(report["changes"], ["stage", "node", "change"]) if report["changes"] else "none"),
        "diffs": is_plan and [line for diff in report["file_diffs"] for line in diff.splitlines()],
        "drain_forecast": is_plan and [f"{drain['node']}: {drain['verdict']}" for drain in report["drain_forecast"]],
        "driver_restarts": list(report["driver_restarts"]) or (is_plan and "none"),
        "findings": list(map(_finding, report["findings"])),
        "gpu_pods_ended": list(report.get("gpu_pods_ended", ())),
        "nodes": table(nodes, ["node", "address", "gpus", "driver", "result", *guard]),
        "operators": is_plan and list(report["operators"]),
        "reboots": list(report["reboots"]) or (is_plan and "none"),
    }
    return {heading: lines for heading, lines in parts.items() if lines}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"report_summary": report_summary}
