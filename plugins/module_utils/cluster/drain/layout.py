"""The cluster as it stands, indexed so that the cost of one simulated drain does not grow with its size."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...kube.selectors import Selector
from .claims import ClaimLayout
from .model import CORDON, Amounts, LabelIndex, Node, NodeRules, Pod, PodTerm, Snapshot, Spread, by_namespace


def fits(requests: Amounts, free: Amounts) -> bool:
    for name, amount in requests.items():  # noqa: SIM110 - all() takes twice as long
        if free.get(name, 0) < amount:
            return False
    return True


def _matching(nodes: list[Node], required: Iterable[tuple[Selector, ...]]) -> list[Node]:
    for alternatives in required:
        nodes = [node for node in nodes if any(selector.matches(node.labels) for selector in alternatives)]
    return nodes


@dataclass(eq=False)
class EligibleNodes:
    """The nodes that some NodeRules allow, those with the most free CPU first."""

    attachable: list[Node]  # selected by the pod and by its volumes
    admitted: list[Node]  # and without a taint that repels it
    admitted_set: frozenset[Node]


@dataclass(eq=False)
class Domains:
    """The nodes that a spread constraint counts, and how many of them each domain has."""

    nodes: frozenset[Node]
    sizes: Counter[str]


class PodCount(NamedTuple):
    """A count by domain: of the pods that `term` selects or, with `holders`, of those that state it."""

    term: PodTerm
    holders: bool = False
    within: Domains | None = None

    @property
    def namespaces(self) -> frozenset[str] | None:
        return frozenset([self.term.home]) if self.holders else self.term.namespaces

    def domain_of(self, pod: Pod, node: Node) -> str | None:
        """None unless the pod counts there."""
        counts = self.term in pod.pod_rules.anti_affinity if self.holders else self.term.selects(pod)
        return node.labels.get(self.term.key) if counts and (not self.within or node in self.within.nodes) else None


class Layout:
    def __init__(self, snapshot: Snapshot) -> None:
        self.nodes = snapshot.nodes
        self.claims = ClaimLayout(snapshot)
        self.free = {node: dict(node.allocatable) for node in self.nodes.values()}
        self.pods_on: dict[Node, list[Pod]] = {node: [] for node in self.nodes.values()}
        bound = [pod for pod in snapshot.pods if pod.node in self.nodes]
        self._holders: dict[PodTerm, list[Pod]] = defaultdict(list)
        for pod in bound:
            node = self.nodes[pod.node]
            self.pods_on[node].append(pod)
            free = self.free[node]
            for name, amount in pod.requests.items():
                free[name] = free.get(name, 0) - amount
            for term in () if pod.leaving else pod.pod_rules.anti_affinity:
                self._holders[term].append(pod)
        self.lowest_priority = min((pod.priority for pod in bound), default=0)
        self._by_room = sorted(self.nodes.values(), key=self._room_rank)
        self._node_index = LabelIndex(self._by_room)
        self._pod_indexes = by_namespace(pod for pod in bound if not pod.leaving)
        self._terms_by_label = self._index_terms()
        self._repelling: dict[Pod, list[PodTerm]] = {}
        self._selected: dict[object, list[Node]] = {}
        self._eligible: dict[NodeRules, EligibleNodes] = {}
        self._with_room: dict[object, tuple[list[Node], Iterator[Node]]] = {}
        self._domains: dict[object, Domains] = {}
        self._counts: dict[PodCount, dict[str, int]] = {}

    def _room_rank(self, node: Node) -> tuple[int, str]:
        return -self.free[node].get("cpu", 0), node.name

    def _index_terms(self) -> dict[tuple[str | None, tuple[str, str] | None], list[PodTerm]]:
        index: dict[tuple[str | None, tuple[str, str] | None], list[PodTerm]] = defaultdict(list)
        for term in self._holders:
            anchors = term.selector.anchors
            labels = [(anchors[0].key, value) for value in anchors[0].values] if anchors else [None]
            for namespace, label in itertools.product([None] if term.namespaces is None else term.namespaces, labels):
                index[namespace, label].append(term)
        return dict(index)

    def repelling(self, pod: Pod) -> list[PodTerm]:
        """The anti-affinity terms of running pods that keep this pod away."""
        if pod not in self._repelling:
            keys = itertools.product((None, pod.namespace), (None, *pod.labels.items()))
            self._repelling[pod] = [t for key in keys for t in self._terms_by_label.get(key, ()) if t.selects(pod)]
        return self._repelling[pod]

    def selected(self, required: tuple[tuple[Selector, ...], ...]) -> list[Node]:
        if required not in self._selected:
            indexed = [self._node_index.select(group[0]) for group in required if len(group) == 1 and group[0].anchors]
            indexed.sort(key=len)
            fewest = sorted(indexed[0], key=self._room_rank) if indexed else self._by_room
            self._selected[required] = _matching(fewest, required)
        return self._selected[required]

    def eligible(self, rules: NodeRules) -> EligibleNodes:
        if rules not in self._eligible:
            attachable = self.selected((*rules.required, *rules.volumes))
            admitted = [node for node in attachable if not node.taints or all(map(rules.tolerates, node.taints))]
            self._eligible[rules] = EligibleNodes(attachable, admitted, frozenset(admitted))
        return self._eligible[rules]

    def nodes_with_room(self, pod: Pod) -> Iterator[Node]:
        """The admitted nodes that have room for the pod today. Pods of one size share the search."""
        key = (pod.node_rules, *pod.requests.items())
        if key not in self._with_room:
            admitted = self.eligible(pod.node_rules).admitted
            self._with_room[key] = [], (node for node in admitted if fits(pod.requests, self.free[node]))
        found, search = self._with_room[key]
        yield from found
        for node in search:
            found.append(node)
            yield node

    def domains(self, pod: Pod, spread: Spread) -> Domains:
        rules, keys = pod.node_rules, frozenset(other.term.key for other in pod.pod_rules.spread)
        required = rules.required if spread.honours_affinity else ()
        key = (required, rules.tolerations if spread.honours_taints else None, keys, spread.term.key)
        if key not in self._domains:
            nodes = [node for node in self.selected(required) if keys <= node.labels.keys()]
            if spread.honours_taints:
                nodes = [n for n in nodes if all(map(rules.tolerates, (*n.taints, *([CORDON] if n.cordoned else []))))]
            self._domains[key] = Domains(frozenset(nodes), Counter(node.labels[spread.term.key] for node in nodes))
        return self._domains[key]

    def counts(self, counter: PodCount) -> dict[str, int]:
        if counter not in self._counts:
            pods = self._holders.get(counter.term, []) if counter.holders else self._selected_pods(counter.term)
            domains = (counter.domain_of(pod, self.nodes[pod.node]) for pod in pods)
            self._counts[counter] = dict(Counter(domain for domain in domains if domain is not None))
        return self._counts[counter]

    def _selected_pods(self, term: PodTerm) -> list[Pod]:
        namespaces = self._pod_indexes.keys() if term.namespaces is None else term.namespaces
        indexes = filter(None, map(self._pod_indexes.get, namespaces))
        return [pod for index in indexes for pod in index.select(term.selector)]
