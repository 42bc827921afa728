from __future__ import annotations

DOCUMENTATION = r"""
name: run_summary
short_description: One row for each node of a run
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - Joins the stages' results for each node into C(node), C(address), C(gpus), C(driver) and C(result).
positional: stages, surviving_hosts, check_mode
options:
  _input:
    description: The nodes, from the lookup C(gpufleet.openshift.node_specs).
    type: list
    elements: dict
    required: true
  stages:
    description: Each stage's name and the C(nodes) that its module returned, in the order of the run.
    type: dict
    required: true
  surviving_hosts:
    description: The inventory hosts that have not failed.
    type: list
    elements: str
    required: true
  check_mode:
    description: Whether the run was only a plan.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: The rows are shown
  ansible.builtin.debug:
    msg: "{{ nodes | gpufleet.openshift.run_summary({'smoke_test': cuda.nodes}, ansible_play_hosts) }}"
"""

RETURN = r"""
_value:
  description: The rows.
  type: list
  elements: dict
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Callable

Row = Mapping[str, Any]


def _result(results: Mapping[str, Row], survived: bool, check_mode: bool) -> str:
    if not survived:
        failed_at = [f"at {stage}" for stage, result in results.items() if not result["ok"] and not check_mode]
        return f"FAILED {(failed_at or [f'after {list(results)[-1]}' if results else 'early'])[0]}"
    untested = "planned" if check_mode else "done, not tested"
    test = results.get("smoke_test", {})
    passed = "ROCm passed" if test.get("vendor") == "amd" else "CUDA passed"
    return {"passed": passed, "busy": "busy, not tested"}.get(test.get("result", ""), untested)


def run_summary(
    nodes: Iterable[Row],
    stages: Mapping[str, Iterable[Row]],
    surviving_hosts: Collection[str],
    check_mode: bool = False,
) -> list[Row]:
    by_stage = {stage: {result["name"]: result for result in results} for stage, results in stages.items()}
    rows: list[Row] = []
    for node in nodes:
        results = {stage: found[node["name"]] for stage, found in by_stage.items() if node["name"] in found}
        seen = {key: value for result in results.values() for key, value in result.items() if value}
        count = seen.get("cards") or sum(seen.get("allocatable", {}).values())
        rows.append(
            {
                "node": node["name"],
                "address": node["ip"],
                "gpus": f"{count} x {seen.get('product', 'GPU')}" if count else None,
                "driver": seen.get("driver"),
                "result": _result(results, node["host"] in surviving_hosts, check_mode),
            }
        )
    return rows


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"run_summary": run_summary}
