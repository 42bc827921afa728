"""The scheduler's filters and its preemption, on a cluster that a simulation has begun to change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Callable, NamedTuple

from .claims import Allocator
from .layout import Layout, PodCount, fits
from .model import CORDON, NO_POD_RULES, Node, Pod, Spread

# How many nodes are looked at for a preemption. The real scheduler also stops at a sample.
PREEMPTION_SAMPLE = 50
FEW_NODES = 16


class _Rule(NamedTuple):
    reason: str
    key: str
    allows: Callable[..., bool]  # given the value that a node has for `key`


class Scheduler:
    """Copies a node's data from `layout` only when it changes, so that a simulation starts quickly."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.draining: dict[Node, None] = {}
        # Nodes that have gained room, in the order in which they did.
        self.freed_nodes: list[Node] = []
        self._uncordoned: set[Node] = set()
        self.free = dict(layout.free)
        self.allocator = Allocator(layout.claims)
        self._pods_on: dict[Node, dict[Pod, None]] = {}
        self._moves: dict[str | None, list[tuple[Pod, Node, int]]] = defaultdict(list)
        self._counts: dict[PodCount, tuple[dict[str, int], dict[str | None, int]]] = {}

    def pods_on(self, node: Node) -> Iterable[Pod]:
        return self._pods_on.get(node, self.layout.pods_on[node])

    def is_cordoned(self, node: Node) -> bool:
        return node in self.draining or (node.cordoned and node not in self._uncordoned)

    def cordon(self, node: Node) -> None:
        self.draining[node] = None

    def uncordon(self, node: Node) -> None:
        del self.draining[node]
        self._uncordoned.add(node)
        self.freed_nodes.append(node)

    def bind(self, pod: Pod, node: Node) -> None:
        self._add(pod, node)
        if pod.device_claims:
            self.allocator.take(pod, node.name)

    def unbind(self, pod: Pod, node: Node) -> None:
        self._drop(pod, node)
        if pod.device_claims:
            self.allocator.release(pod)

    def _add(self, pod: Pod, node: Node) -> None:
        self._move(pod, node, 1)[pod] = None

    def _drop(self, pod: Pod, node: Node) -> None:
        del self._move(pod, node, -1)[pod]

    def _move(self, pod: Pod, node: Node, step: int) -> dict[Pod, None]:
        if node not in self._pods_on:
            self.free[node] = dict(self.layout.free[node])
            self._pods_on[node] = dict.fromkeys(self.layout.pods_on[node])
        free = self.free[node]
        for name, amount in pod.requests.items():
            free[name] = free.get(name, 0) - step * amount
        if not pod.leaving:
            self._moves[pod.namespace].append(move := (pod, node, step))
            self._moves[None].append(move)
        return self._pods_on[node]

    def _count(self, counter: PodCount) -> dict[str, int]:
        """Only domains that have a pod are keys."""
        if counter not in self._counts:
            self._counts[counter] = dict(self.layout.counts(counter)), {}
        counts, seen = self._counts[counter]
        for namespace in [None] if counter.namespaces is None else counter.namespaces:
            moves = self._moves[namespace]
            for pod, node, step in moves[seen.get(namespace, 0) :]:
                if (domain := counter.domain_of(pod, node)) is not None:
                    counts[domain] = counts.get(domain, 0) + step
                    if not counts[domain]:
                        del counts[domain]
            seen[namespace] = len(moves)
        return counts

    def rules_for(self, pod: Pod) -> list[_Rule]:
        """The affinity and spread rules for this pod. They are valid until the next pod moves."""
        if pod.pod_rules is NO_POD_RULES and not self.layout.repelling(pod):
            return []
        apart = [PodCount(term) for term in pod.pod_rules.anti_affinity]
        apart += [PodCount(term, holders=True) for term in self.layout.repelling(pod)]
        rules = [_Rule("anti-affinity", counter.term.key, _none_in(self._count(counter))) for counter in apart]
        near = {term: self._count(PodCount(term)) for term in pod.pod_rules.affinity}
        # The first of a group that wants to be together may go anywhere.
        is_first = not any(near.values()) and all(term.selects(pod) for term in near)
        rules += [_Rule("affinity", term.key, _is_set if is_first else at.__contains__) for term, at in near.items()]
        return rules + [self._spread_rule(pod, spread) for spread in pod.pod_rules.spread]

    def _spread_rule(self, pod: Pod, spread: Spread) -> _Rule:
        domains = self.layout.domains(pod, spread)
        counter = PodCount(spread.term, within=domains)
        counts, domain_count = self._count(counter), len(domains.sizes)
        if spread.honours_taints and not pod.node_rules.tolerates(CORDON):
            counts, left = dict(counts), domains.sizes.copy()
            for node in domains.nodes.intersection(self.draining):
                domain = node.labels[spread.term.key]
                left[domain] -= 1
                counts[domain] = counts.get(domain, 0) - sum(map(spread.term.selects, self._staying_on(node)))
            counts, domain_count = {domain: count for domain, count in counts.items() if count}, len(+left)
        has_empty_domain = len(counts) < domain_count or domain_count < spread.min_domains
        most = spread.max_skew + (0 if has_empty_domain else min(counts.values())) - spread.term.selects(pod)
        return _Rule("spread", spread.term.key, lambda domain: domain is not None and counts.get(domain, 0) <= most)

    def _staying_on(self, node: Node) -> Iterator[Pod]:
        return (pod for pod in self.pods_on(node) if not pod.leaving)

    def obstacle(self, pod: Pod, node: Node, rules: list[_Rule]) -> str:
        """Why the pod cannot go to this admitted node, cordons aside. Empty if it can."""
        for rule in rules:
            if not rule.allows(node.labels.get(rule.key)):
                return rule.reason
        if pod.ports:
            taken = (port for other in self.pods_on(node) for port in other.ports)
            if any(port.clashes_with(own) for port in taken for own in pod.ports):
                return "host-port"
        if not fits(pod.requests, self.free[node]):
            return "no-room"
        return self.allocator.obstacle(pod, node.name) if pod.device_claims else ""

    def is_open_to(self, pod: Pod, node: Node) -> bool:
        return not self.is_cordoned(node) or pod.node_rules.tolerates(CORDON)

    def options(self, pod: Pod, wanted: int, failed_at: int | None = None) -> list[Node]:
        """Up to `wanted` nodes that take the pod. `failed_at` is len(freed_nodes) at the last failed search."""
        eligible, rules = self.layout.eligible(pod.node_rules), self.rules_for(pod)
        candidates: Iterable[Node] = eligible.admitted
        if len(eligible.admitted) > FEW_NODES:
            if failed_at is None or rules or pod.device_claims:
                candidates = chain(reversed(self.freed_nodes), self.layout.nodes_with_room(pod), self.draining)
            else:
                candidates = chain(self.freed_nodes[failed_at:], self.draining)
        found: list[Node] = []
        requests, free, admitted = tuple(pod.requests.items()), self.free, eligible.admitted_set
        needs_more = bool(rules or pod.ports or pod.device_claims)
        # Half of a large forecast's time is spent here, so the common cases make no function call.
        for node in candidates:
            room = free[node]
            for name, amount in requests:
                if room.get(name, 0) < amount:
                    break
            else:
                if node not in admitted or node in found or (needs_more and self.obstacle(pod, node, rules)):
                    continue
                if not (node.cordoned or node in self.draining) or self.is_open_to(pod, node):
                    found.append(node)
                    if len(found) == wanted:
                        break
        return found

    def preemptions(self, pod: Pod, wanted: int) -> dict[Node, list[Pod]]:
        """Up to `wanted` nodes that take the pod once some of lower priority are gone, with those victims."""
        found: dict[Node, list[Pod]] = {}
        if pod.may_preempt and pod.priority > self.layout.lowest_priority:
            for node in self.layout.eligible(pod.node_rules).admitted[:PREEMPTION_SAMPLE]:
                if len(found) < wanted and self.is_open_to(pod, node) and (victims := self._victims(pod, node)):
                    found[node] = victims
        return found

    def _victims(self, pod: Pod, node: Node) -> list[Pod]:
        """The victims keep their devices here, because the scheduler preempts no pod for those."""
        lower = [other for other in self._staying_on(node) if other.priority < pod.priority]
        for other in lower:
            self._drop(other, node)
        hopeless = not lower or self.obstacle(pod, node, self.rules_for(pod))
        victims = []
        # Like the scheduler, spare first those with a budget, then those of higher priority.
        for other in sorted(lower, key=lambda other: (not other.budgets, -other.priority)):
            self._add(other, node)
            if not hopeless and self.obstacle(pod, node, self.rules_for(pod)):
                self._drop(other, node)
                victims.append(other)
        for other in victims:
            self._add(other, node)
        return victims


def _none_in(counts: dict[str, int]) -> Callable[..., bool]:
    return lambda domain: domain not in counts


def _is_set(domain: str | None) -> bool:
    return domain is not None
