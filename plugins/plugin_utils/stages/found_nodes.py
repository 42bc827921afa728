"""The nodes of a run that finds them in the cluster, and their consent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .records import Description, Node


def _described(description: Description, found: Mapping[str, Any]) -> Node:
    """What the inventory says of a node comes first, so that a missing card is noticed."""
    named = next((node for node in description.named_nodes if node["name"] == found["name"]), None)
    node = named or description.unnamed_node | {"fqdn": found["name"], "addresses": []}
    cards = {key: (named or {}).get(key) or found.get(key) for key in ("model", "gpu_count")}
    return {"settings": {}, **node, **found, **cards, "host": "", "served": {}, "vendor_is_assumed": False}


def _foreseen(machine_sets: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    for own in machine_sets:
        cards = {key: own.get(key) for key in ("vendor", "model", "gpu_count")}
        for number in range((own.get("missing") or 0) if own["ok"] and cards["vendor"] else 0):
            yield {"name": f"{own['machine_set']}-new-{number + 1}", **cards}


def found_nodes(
    description: Description, found: Sequence[Mapping[str, Any]], machine_sets: Sequence[Mapping[str, Any]]
) -> list[Node]:
    """Also the nodes that a look foresees in the MachineSets, and as left out those that only the inventory has."""
    nodes = [_described(description, own) for own in (*found, *_foreseen(machine_sets))]
    names = {node["name"] for node in nodes}
    absent = (node for node in description.named_nodes if node["name"] not in names)
    return [*nodes, *({**node, "served": {}, "is_left_out": True} for node in absent)]


def consent_of(description: Description, nodes: Sequence[Node]) -> dict[str, bool | list[str]]:
    """As for an inventory: it holds for the whole cluster only if every node has it, and the run is not narrowed."""
    consent: dict[str, bool | list[str]] = {}
    is_narrowed = "stack_node_selector" in description.given
    for role, settings in description.unnamed_node["settings"].items():
        for key in (key for key in settings if f"{role}_{key}" in description.consent):
            names = [n["name"] for n in nodes if n["settings"][role][key] is True and not n.get("is_left_out")]
            is_general = settings[key] is True and len(names) == len(nodes) and not is_narrowed
            consent[f"{role}_{key}"] = is_general or names or False
    return consent
