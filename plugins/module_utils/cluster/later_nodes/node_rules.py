"""The NodeFeatureRules that set up a node which joins while no playbook runs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...gpu.node_labels import nfd_features
from ...gpu.node_reader import vendors_of
from ...kube.client import Cluster
from ...kube.custom_resources import Change, apply_changes, oldest
from ...kube.kinds import NFD_INSTANCE, NFD_RULE, NODE, Object
from ...kube.objects import MANAGED_BY, is_ours, labels_of, name_of, taints_of
from ...kube.ownership import gitops_owner, is_rendered
from ...kube.version import release_of
from ..operators import NFD, USUAL_NAMESPACES
from .kinds import any_kind, kinds_reaching, scanned_kinds
from .rule_set import RuleSet, Values

FIRST_WITH_RULES, FIRST_WITH_ANY_LABEL, FIRST_WITH_TAINTS = (4, 10), (4, 13), (4, 17)
OWN_LABELS = "gpufleet.openshift"
# The name that a plan gives to a node of a MachineSet.
FORESEEN_NODE = re.compile(r"(.+-gpu-.+)-new-\d+")


@dataclass(frozen=True)
class Purpose:
    """`name` is the NodeFeatureRule's, and `result` is what a node gets by it."""

    name: str
    result: str
    labels: tuple[str, ...] = ()  # none for the taints


CLASS_LABEL, POOL_LABEL = f"{OWN_LABELS}/driver-class", f"{OWN_LABELS}/pool"
DRIVER_CLASSES = Purpose("gpufleet-driver-classes", "driver", (CLASS_LABEL,))
SHARING = Purpose("gpufleet-sharing", "sharing", ("nvidia.com/device-plugin.config", "nvidia.com/mig.config"))
POOLS = Purpose("gpufleet-pools", "pool", (POOL_LABEL,))
TAINT_RULE = Purpose("gpufleet-taints", "taint")
PURPOSES = {purpose.name: purpose for purpose in (DRIVER_CLASSES, SHARING, POOLS, TAINT_RULE)}


def passes(white_list: Any, label: str) -> bool:
    """Whether one of NFD's `labelWhiteList` settings lets the label through."""
    try:
        return re.search(str(white_list or ""), label.rpartition("/")[2]) is not None
    except re.error:
        return False


def _obstacle(purpose: Purpose, release: tuple[int, ...], spec: Object) -> str:
    if () < release < (first := FIRST_WITH_RULES if purpose.labels else FIRST_WITH_TAINTS):
        return f"NFD can give that from OpenShift {first[0]}.{first[1]}"
    for label in purpose.labels:
        if not passes(spec.get("labelWhiteList"), label):
            return f"NFD's spec.labelWhiteList drops the label {label}. Correct that in nfd_spec"
        is_allowed = not label.startswith(OWN_LABELS) or OWN_LABELS in (spec.get("extraLabelNs") or ())
        if () < release < FIRST_WITH_ANY_LABEL and not is_allowed:
            return f"this NFD gives the label {label} only with {OWN_LABELS} in extraLabelNs. Add that in nfd_spec"
    return ""


@dataclass(frozen=True)
class NodeRules:
    """`item` is the live NodeFeatureRule if it `exists`. None is created if there is an `obstacle`."""

    purpose: Purpose
    item: Object
    exists: bool
    stored: RuleSet
    obstacle: str = ""
    instance: Object | None = None
    is_draft: bool = False

    @classmethod
    def read(cls, cluster: Cluster, purpose: Purpose, nodes: Iterable[Object], check_mode: bool) -> NodeRules:
        instance = oldest(cluster.items(NFD_INSTANCE))
        namespace = instance["metadata"]["namespace"] if instance else USUAL_NAMESPACES[NFD]
        if live := cluster.get(NFD_RULE, purpose.name, namespace):
            cluster.keep(NFD_RULE, live)
            return cls(purpose, live, True, RuleSet.parse(live), instance=instance, is_draft=cluster.is_draft)
        obstacle = _obstacle(purpose, release_of(cluster), (instance or {}).get("spec") or {})
        # A plan comes before the nfd stage has made the instance.
        if not (instance or (check_mode and not any(map(nfd_features, nodes)))):
            obstacle = "there is no NodeFeatureDiscovery of OpenShift's NFD operator"
        elif instance and not obstacle and not cluster.serves(NFD_RULE):
            obstacle = "this NFD has no NodeFeatureRule"
        item = NFD_RULE.new(purpose.name, namespace, metadata={"labels": MANAGED_BY})
        return cls(purpose, item, False, RuleSet(), obstacle, instance, cluster.is_draft)

    def _render(self, rules: RuleSet) -> Object:
        return {"rules": rules.render(self.purpose.name, as_taints=not self.purpose.labels)}

    def skipping(self, names: Collection[str]) -> NodeRules:
        """As they are once the join has taken these nodes out."""
        is_from_tree = self.is_draft or (is_rendered(NFD_RULE, self.item) and gitops_owner(self.item))
        # `render` has given each node of the inventory its class already.
        if not names or (is_from_tree and self.purpose == DRIVER_CLASSES):
            return self
        pinned = {name: values for name, values in self.stored.pinned.items() if name not in names}
        rules = RuleSet(self.stored.kinds, self.stored.skipped.union(names), pinned)
        return replace(self, item={**self.item, "spec": self._render(rules)}, stored=rules)

    def given_to(self, node: Object, updates: Mapping[str, str | None] | None = None) -> Values:
        """Those of the node's labels or taints that NFD looks after, with their values after `updates`."""
        name, rules = name_of(node), self.stored
        if name in rules.pinned or name in rules.skipped:
            keys = set(rules.pinned.get(name, ()))
        elif kinds := scanned_kinds(node):
            keys = set(rules.values_of_kinds(kinds))
        else:
            vendor_ids = tuple(any_kind(vendor)[:4] for vendor in vendors_of(node))
            keys = {key for kind, values in rules.kinds.items() if kind.startswith(vendor_ids) for key in values}
        taints = {taint["key"]: taint.get("value", "") for taint in taints_of(node) if taint["effect"] == "NoSchedule"}
        present = {**(labels_of(node) if self.purpose.labels else taints), **(updates or {})}
        return {key: value for key in keys if (value := present.get(key)) is not None}

    def sparing(self, kinds: Mapping[str, Values], nodes: Iterable[Object]) -> dict[str, Values]:
        """`kinds`, except that those of these nodes stay as they are stored."""
        kept = kinds_reaching(nodes)
        stored = {kind: values for kind, values in self.stored.kinds.items() if kind in kept}
        return {**{kind: values for kind, values in kinds.items() if values and kind not in kept}, **stored}

    def change(
        self,
        kinds: Mapping[str, Values],
        nodes: Iterable[Object],
        wanted: Mapping[str, Values] | None = None,
        joining: Mapping[str, Collection[str]] | None = None,
    ) -> list[Change]:
        """Leaves each node as it is, unless `wanted` says what NFD is to give it. Empty if there is nothing to write.

        `joining` has, for a plan, the kinds of the nodes that the run is still to add.
        """
        rules, wanted, joining = RuleSet(dict(kinds)), wanted or {}, joining or {}
        joining = {name: own for name, own in joining.items() if not (self.is_draft and FORESEEN_NODE.fullmatch(name))}
        before = self.skipping(joining)
        gone = before.stored.skipped.difference(joining)

        def place(name: str, own_kinds: Collection[str], values: Values) -> None:
            is_alike = bool(own_kinds) and rules.values_of_kinds(own_kinds) == values
            if not is_alike or (not values and name in before.stored.skipped):
                rules.skipped.add(name)
                rules.pinned |= {name: values} if values else {}

        for node in nodes:
            name = name_of(node)
            gone.discard(name)
            if scanned_kinds(node) or vendors_of(node) or name in before.stored.skipped:
                place(name, scanned_kinds(node), wanted[name] if name in wanted else self.given_to(node))
            elif self.is_draft and not self.exists and self.purpose != DRIVER_CLASSES and not nfd_features(node):
                # A rule from `render` can reach the cluster before NFD has shown which nodes have a card.
                place(name, (), {})
        for name, own_kinds in joining.items():
            place(name, own_kinds, wanted.get(name, {}))
        if not self.exists and (self.obstacle or not kinds):
            return []
        change = Change(NFD_RULE, before.item, self._render(rules), self.exists)
        # An autoscaler takes nodes all the time, and a skipped name that is left over gives nothing to any node.
        with_gone = replace(change, settings=self._render(replace(rules, skipped=rules.skipped | gone)))
        return [change] if change.is_needed and with_gone.is_needed else []

    def warnings(self, kinds: Mapping[str, Values]) -> list[str]:
        if not (kinds and self.obstacle):
            return []
        return [f"A node that joins later gets its {self.purpose.result} only with the next run: {self.obstacle}."]


def skip_joining_nodes(cluster: Cluster, names: Collection[str], check_mode: bool) -> list[str]:
    """The nodes that a run adds have their settings in the inventory, not from their kind. Returns what it wrote."""
    items = [item for item in (cluster.items(NFD_RULE) if names else ()) if name_of(item) in PURPOSES and is_ours(item)]
    joining = set(names).difference(map(name_of, cluster.items(NODE))) if items else set()
    rules = (
        NodeRules(PURPOSES[name_of(item)], item, True, RuleSet.parse(item), is_draft=cluster.is_draft) for item in items
    )
    changes = [Change(NFD_RULE, own.item, own.skipping(joining).item["spec"], exists=True) for own in rules]
    return list(apply_changes(cluster, changes, check_mode)["written"])
