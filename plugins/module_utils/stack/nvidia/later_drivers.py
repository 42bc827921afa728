"""The driver class of a node that joins while no playbook runs.

NFD gives the label that the NVIDIADrivers have always selected by, since another selector would restart every driver.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ...cluster.later_nodes.kinds import any_kind, kinds_of, kinds_of_card, name_of_kind
from ...cluster.later_nodes.node_rules import CLASS_LABEL, NodeRules
from ...gpu.catalogue import Catalogue
from ...kube.custom_resources import Change
from .driver_classes import DEFAULT_CLASS, DriverClass
from .nodes import DriverNode


def class_rules(
    rules: NodeRules,
    classes: Sequence[DriverClass],
    existing: Collection[str],
    members: Sequence[tuple[DriverNode, str]],
    left_out: Collection[str],
    catalogue: Catalogue,
) -> tuple[list[Change], list[str]]:
    """Returns the change and warnings. `existing` are the classes in the cluster; `members` has each node's class."""
    by_models: dict[str, set[str]] = {}
    for entry in classes:
        for kind in set().union(*map(kinds_of_card, entry.cards)):
            by_models.setdefault(kind, set()).add(entry.name)
    by_nodes: dict[str, set[str]] = {}
    for node, name in members:
        for kind in kinds_of(node.live, catalogue, node.card):
            by_nodes.setdefault(kind, set()).add(name)
    # A recipe's class is named only while a node has its card, and must outlast a MachineSet's time at zero.
    unnamed = set(existing).difference(entry.name for entry in classes)
    stored = {kind: values.get(CLASS_LABEL, "") for kind, values in rules.stored.kinds.items()}
    chosen, warnings = {kind: name for kind, name in stored.items() if name in unnamed}, []
    for kind, names in sorted({**by_nodes, **by_models}.items()):
        chosen[kind] = stored[kind] if stored.get(kind) in names else min(names)
        if len(names) > 1:
            warnings.append(
                f"The {name_of_kind(kind, catalogue)} is in the driver classes {' and '.join(sorted(names))}. "
                f"A node that joins later with it gets {chosen[kind]}."
            )
    kinds = {kind: {CLASS_LABEL: name} for kind, name in chosen.items() if name != DEFAULT_CLASS}
    kinds[any_kind("nvidia")] = {CLASS_LABEL: DEFAULT_CLASS}
    live = [node.live for node, _name in members if node.live]
    spared = [node.live for node, _name in members if node.live and node.name in left_out]
    kinds = rules.sparing(kinds, spared) if rules.exists or not spared else {}
    wanted: Mapping[str, dict[str, str]] = {
        node.name: {CLASS_LABEL: name} for node, name in members if node.name not in left_out
    }
    joining = {node.name: kinds_of_card(node.card) for node, _name in members if not node.live}
    return rules.change(kinds, live, wanted, joining), [*warnings, *rules.warnings(kinds)]
