"""The sharing of a node that joins while no playbook runs: that on which the nodes of its kind agree."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ...cluster.later_nodes.kinds import kinds_of, name_of_kind
from ...cluster.later_nodes.node_rules import SHARING, NodeRules
from ...cluster.later_nodes.rule_set import Values
from ...gpu.catalogue import Catalogue
from ...gpu.node_reader import read_gpu_node
from ...kube.client import Cluster
from ...kube.custom_resources import Change, apply_changes
from ...kube.kinds import NODE, Object
from ...kube.objects import labels_of, name_of
from ...wording import listing
from ..nvidia.labels import opts_out
from .plan import MIG_OFF, Goal

Updates = Mapping[str, Mapping[str, "str | None"]]


def _sharing_in(labels: Mapping[str, str | None]) -> Values:
    """The operator itself gives the layout `all-disabled` to a node that has none."""
    return {key: value for key in SHARING.labels if (value := labels.get(key)) and value != MIG_OFF}


def pin_labels(cluster: Cluster, updates: Updates) -> list[str]:
    """Must precede new labels on nodes, or NFD would put back those that it has given. Returns what it wrote."""
    if not updates or not (rules := NodeRules.read(cluster, SHARING, (), check_mode=False)).exists:
        return []
    nodes = list(cluster.items(NODE))
    wanted = {name: rules.given_to(node, updates[name]) for node in nodes if (name := name_of(node)) in updates}
    return list(apply_changes(cluster, rules.change(rules.stored.kinds, nodes, wanted), check_mode=False)["written"])


@dataclass(frozen=True)
class LaterSharing:
    """`goals` are those that are reached. The kinds of the `spared` nodes stay as they are."""

    goals: Mapping[str, Goal]
    spared: Collection[str]
    catalogue: Catalogue

    def _sharing_by_kind(self, rules: NodeRules, nodes: Mapping[str, Object]) -> dict[str, dict[str, Values]]:
        """For the kinds in this run, each node's labels. Another node counts unless it only has its kind's."""
        by_kind: dict[str, dict[str, Values]] = {}
        for name, goal in self.goals.items():
            for kind in kinds_of(nodes.get(name), self.catalogue, goal.card):
                by_kind.setdefault(kind, {})[name] = _sharing_in(goal.settings)
        for name, node in nodes.items():
            is_served = not opts_out(node) and read_gpu_node(node).workload == "container"
            if name not in self.goals and is_served and not rules.given_to(node):
                for kind in kinds_of(node, self.catalogue) & by_kind.keys():
                    by_kind[kind][name] = _sharing_in(labels_of(node))
        return by_kind

    def plan(self, cluster: Cluster, nodes: Sequence[Object], check_mode: bool) -> tuple[list[Change], list[str]]:
        """Returns the change and warnings."""
        rules, by_name = NodeRules.read(cluster, SHARING, nodes, check_mode), {name_of(node): node for node in nodes}
        kinds, differing = dict(rules.stored.kinds), {}
        for kind, by_node in self._sharing_by_kind(rules, by_name).items():
            first, *others = by_node.values()
            kinds[kind] = first if all(other == first for other in others) else {}
            if not kinds[kind] and any(by_node.values()):
                differing[kind] = sorted(by_node)
        kinds = rules.sparing(kinds, (node for name, node in by_name.items() if name in self.spared))
        warnings = {
            f"{listing(names)} have the {name_of_kind(kind, self.catalogue)} and share it in different ways, so a node "
            "that joins later with it offers whole GPUs. To have it shared, give them all one gpu_sharing_mode."
            for kind, names in differing.items()
            if kind not in kinds
        }
        wanted = {
            name: rules.given_to(by_name[name], goal.labels.settings["labels"])
            for name, goal in self.goals.items()
            if goal.labels and name in by_name
        }
        joining = {name: kinds_of(None, expected=goal.card) for name, goal in self.goals.items() if not goal.labels}
        return rules.change(kinds, nodes, wanted, joining), [*sorted(warnings), *rules.warnings(kinds)]
