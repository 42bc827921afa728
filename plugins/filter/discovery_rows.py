from __future__ import annotations

DOCUMENTATION = r"""
name: discovery_rows
short_description: The rows of the table that the discover playbook prints
version_added: 0.1.0
author: The gpufleet.openshift maintainers
description:
  - One row for each card of a hypervisor, then one for each resource of a cluster's GPU node.
  - A hypervisor or a cluster that could not be read has a row that says C(unknown), and why.
positional: hypervisors, named
options:
  _input:
    description: The result of M(gpufleet.openshift.gpu_cluster_info).
    type: dict
    required: true
  hypervisors:
    description: The results of M(gpufleet.openshift.gpu_vms), by hypervisor.
    type: dict
    required: true
  named:
    description: The hypervisors that nodes name, in lower case. One without a result gets a row that says so.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: The cluster's GPUs are listed
  ansible.builtin.debug:
    msg: "{{ found | gpufleet.openshift.discovery_rows({}) | gpufleet.openshift.table(['host', 'free']) }}"
"""

RETURN = r"""
_value:
  description: Each has C(place), C(host), C(model), C(device), C(cards), C(used), C(free) and C(note).
  type: list
  elements: dict
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Callable

Row = dict[str, Any]
Result = Mapping[str, Any]


def _unread(result: Result) -> Row:
    return {"model": "unknown", "note": result.get("msg", "not read")}


def _card_rows(result: Result) -> Iterator[Row]:
    if "cards" not in result:
        yield _unread(result)
    elif not result["cards"]:
        yield {"cards": 0, "note": "no GPU"}
    for card in result.get("cards", ()):
        held, problems = card["holders"], card["passthrough"]["problems"]
        counts = {"cards": 1, "used": int(bool(held)), "free": int(not held and not problems)}
        # What follows a problem's colon is its remedy, which is too long for a table.
        note = f"held by {', '.join(held)}" if held else "; ".join(problem.split(": ")[0] for problem in problems)
        yield {"model": card["model"], "device": card["address"], **counts, "note": note}


def _node_rows(node: Result) -> Iterator[Row]:
    offered = [name for name, units in node["allocatable"].items() if units or node["requested"][name]]
    states = {
        node["sharing"]: node["sharing"] != "none",
        "offers no GPU to pods": not offered,
        "not Ready": not node["ready"],
        "cordoned": not node["schedulable"],
    }
    card = {
        "model": node["model"] or f"unknown {node['vendor']}",
        "cards": node["physical_count"] or "unknown",
        "note": "; ".join([*(state for state, holds in states.items() if holds), *node["warnings"]]),
    }
    if not offered:
        yield card
    for index, name in enumerate(offered):
        # The cards are counted once, however many resources they are divided into.
        row = {"model": card["model"]} if index else card
        yield {**row, "device": name, "used": node["requested"][name], "free": node["free"][name]}


def discovery_rows(cluster: Result, hypervisors: Mapping[str, Result], named: Iterable[str] = ()) -> list[Row]:
    unvisited = set(named) - {"", *map(str.lower, hypervisors)}
    hypervisors = {**hypervisors, **{name: {"msg": "not a host of this run's inventory"} for name in unvisited}}
    rows = [
        {"place": "hypervisor", "host": name, **row}
        for name in sorted(hypervisors)
        for row in _card_rows(hypervisors[name])
    ]
    if not cluster.get("nodes"):
        return [
            *rows,
            {"place": "cluster", **({"cards": 0, "note": "no GPU"} if "nodes" in cluster else _unread(cluster))},
        ]
    return rows + [
        {"place": "cluster", "host": node["name"], **row} for node in cluster["nodes"] for row in _node_rows(node)
    ]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"discovery_rows": discovery_rows}
