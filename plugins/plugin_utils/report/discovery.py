"""The rows of discover.yml: the cards of the hypervisors, those of the cluster, and its GPU MachineSets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...module_utils.gpu.node_reader import SLICES_UNREAD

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
        if card.get("bad"):
            note = f"{note}; {problems[0]}" if held else problems[0]
        host = {"host": card["host"]} if "host" in card else {}
        yield {**host, "model": card["model"], "device": card["address"], **counts, "note": note}


def _node_rows(node: Result) -> Iterator[Row]:
    offered = [name for name, used in node["requested"].items() if used or node["allocatable"].get(name)]
    states = {
        node["sharing"]: node["sharing"] not in ("none", None),
        "for VMs": node.get("workload", "").startswith("vm-"),
        "DRA": node.get("allocation") == "dra",
        "offers no GPU to pods": not offered and SLICES_UNREAD not in node["warnings"],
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
        counts = {"used": node["requested"][name], "free": node["free"].get(name, 0)}
        yield {**row, "device": name, **{key: "unknown" if count is None else count for key, count in counts.items()}}


def _set_rows(result: Result) -> Iterator[Row]:
    """They count no cards, since each of their nodes has a row of its own."""
    if "sets" not in result:
        yield {"place": "MachineSet", **_unread(result)}
    for own in result.get("sets", ()):
        nodes = f"{sum(bool(machine['node']) for machine in own['machines'])} of {own['replicas']} nodes"
        notes = [
            nodes + (f" with {own['gpu_count']} each" if own["gpu_count"] else ""),
            own["range"] and "autoscaled from {} to {}".format(*own["range"]),
            own["zone"],
        ]
        kind = {"model": own["model"] or "unknown", "device": own["instance_type"]}
        yield {"place": "MachineSet", "host": own["name"], **kind, "note": "; ".join(filter(None, notes))}
        for machine in (machine for machine in own["machines"] if machine["phase"] != "Running"):
            note = ": ".join(filter(None, (machine["phase"], machine["error"])))
            yield {"place": "Machine", "host": machine["name"], "note": note}


def discovery_rows(
    cluster: Result,
    hypervisors: Mapping[str, Result],
    named: Iterable[str] = (),
    sets: Result | None = None,
    systems: Mapping[str, Result] | None = None,
) -> list[Row]:
    unvisited = set(named) - {"", *map(str.lower, hypervisors)}
    hypervisors = {**hypervisors, **{name: {"msg": "not a host of this run's inventory"} for name in unvisited}}
    rows = [
        {"place": "hypervisor", "host": name, **row}
        for name in sorted(hypervisors)
        for row in _card_rows(hypervisors[name])
    ]
    rows += [{"place": name, **row} for name, result in (systems or {}).items() for row in _card_rows(result)]
    rows += [
        {"place": "cluster", "host": node["name"], **row}
        for node in cluster.get("nodes", ())
        for row in _node_rows(node)
    ]
    if "nodes" not in cluster:
        return [*rows, {"place": "cluster", **_unread(cluster)}]
    rows += [] if cluster["nodes"] else [{"place": "cluster", "cards": 0, "note": "no GPU"}]
    return [*rows, *(_set_rows(sets) if sets else ())]
