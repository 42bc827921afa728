"""Simulates one scenario of a drain or a rollout: evictions, replacements, and whether the budgets recover."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .layout import Layout
from .model import CORDON, OUTDATED_BUDGET, RECENT_EVICTION, Budget, Cause, Controller, Node, Pod, Quota, Snapshot
from .replacements import Replacement, Replacements
from .scheduler import Scheduler

# A pod with a budget and fewer nodes to choose from may lose them to other pods, so other scenarios are tried too.
ENOUGH_NODES = 8


class Scenario(NamedTuple):
    """The choices that a real cluster makes at random or by the scheduler's scores."""

    optimistic: bool = False  # whatever cannot be judged turns out well
    budgeted_first: bool = False
    large_first: bool = True
    pick: str = "first"  # or most-free, least-free, random
    seed: int = 0


@dataclass(eq=False)
class Eviction:
    """An evicted pod whose replacement is not Ready."""

    replacement: Replacement
    left: Node | None
    cause: Cause | None = None  # None while it lacks only a node
    is_made: bool = False
    failed_at: int | None = None


class SharedState(NamedTuple):
    """What all simulations of one cluster share."""

    snapshot: Snapshot
    layout: Layout
    replacements: Replacements


def _size(pod: Pod) -> tuple[int, int]:
    return pod.requests.get("cpu", 0), pod.requests.get("memory", 0)


class Simulation:
    def __init__(self, shared: SharedState, scenario: Scenario) -> None:
        self._shared, self._scenario = shared, scenario
        self._chance = random.Random(scenario.seed) if scenario.pick == "random" else None
        self.scheduler = Scheduler(shared.layout)
        self.to_evict: dict[Node, list[Pod]] = {}
        self.evictions: dict[Budget, dict[Pod, Eviction]] = defaultdict(dict)
        self._waiting: list[Eviction] = []
        # Replacements that no node admits, by the node that they left. Retrying them each time would be quadratic.
        self._unschedulable: dict[Node | None, list[Eviction]] = defaultdict(list)
        self.preempted: list[tuple[Eviction, Pod]] = []
        self.gone: set[Pod] = set()
        # Whether another scenario might end otherwise.
        self.saw_uncertainty = self.saw_refusal = self.saw_contention = False
        self._started: set[Pod] = set()
        self._health_change: Counter[Budget] = Counter()
        self._losses: Counter[Controller] = Counter()
        self._quota_freed: dict[Quota, Counter[str]] = defaultdict(Counter)

    def begin(self, node: Node) -> None:
        """A drain lists the node's pods once, so it ignores a pod that lands there later."""
        self.scheduler.cordon(node)
        self.to_evict[node] = [pod for pod in self.scheduler.pods_on(node) if not pod.stays]

    def end(self, node: Node, returns: bool) -> None:
        del self.to_evict[node]
        if returns:
            self.scheduler.uncordon(node)
            self._place_waiting()

    def queue(self, pods: Iterable[Pod]) -> None:
        """Pods that already wait for a node compete for one that returns."""
        for pod in pods:
            self.gone.add(pod)
            self._record_eviction(pod, None).is_made = True

    def step(self) -> bool:
        """Evicts what may be evicted now and places what can be placed. False if nothing could be evicted."""
        listed = {pod: node for node, pods in self.to_evict.items() for pod in pods}
        # Unhealthy pods last: a budget that wants no pod at all lets them go only while a healthy one is left.
        order = self._in_order(listed) if self._chance else sorted(self._in_order(listed), key=self._is_unready)
        evicted = False
        for pod in order:
            if pod in self.to_evict[listed[pod]] and self._may_evict(pod, listed[pod]):
                self._remove(pod, listed[pod])
                evicted = True
        if evicted:
            self._place_waiting()
        return evicted

    def left_pending(self, node: Node) -> list[Eviction]:
        return [*(eviction for eviction in self._waiting if eviction.left is node), *self._unschedulable.get(node, ())]

    def is_ready(self, pod: Pod) -> bool:
        return pod in self._started or (pod.ready and pod not in self.gone)

    def _is_unready(self, pod: Pod) -> bool:
        return not self.is_ready(pod)

    def healthy(self, budget: Budget) -> int:
        return budget.healthy + self._health_change[budget]

    def applies(self, cause: Cause | None) -> bool:
        if cause and not cause.certain:
            self.saw_uncertainty = True
            return not self._scenario.optimistic
        return cause is not None

    def _in_order(self, pods: Iterable[Pod]) -> list[Pod]:
        if self._chance:
            listed = list(pods)
            return self._chance.sample(listed, len(listed))
        by_size = sorted(pods, key=_size, reverse=self._scenario.large_first)
        budgeted, others = [pod for pod in by_size if pod.budgets], [pod for pod in by_size if not pod.budgets]
        return budgeted + others if self._scenario.budgeted_first else others + budgeted

    def _may_evict(self, pod: Pod, node: Node) -> bool:
        """The Eviction API's rules, and then whether the pod would really go."""
        if not node.ready or self.applies(pod.hold):
            return False
        if pod.ignores_budgets or not pod.budgets:
            return True
        if len(pod.budgets) > 1:
            return False
        if self._budget_allows(pod, node, pod.budgets[0]):
            return True
        self.saw_refusal = True
        # Had it asked before the healthy pods left, it might have been let go.
        self.saw_contention |= pod.budgets[0].desired == 0 and self._is_unready(pod)
        return False

    def _budget_allows(self, pod: Pod, node: Node, budget: Budget) -> bool:
        healthy = self.healthy(budget)
        if budget.uncounted and not self.applies(RECENT_EVICTION):
            healthy += budget.uncounted
        desired = budget.desired_next if budget.desired_next and self.applies(OUTDATED_BUDGET) else budget.desired
        if self._is_unready(pod) and (budget.always_allows_unhealthy or healthy >= desired > 0):
            return True
        if budget.fault:
            return not self.applies(budget.fault)
        if budget.expected > 0 and healthy > desired:
            return True
        intervention = self.intervention(pod, node, budget)
        return (budget.swaps is True and self._only_down_on(budget, node)) or bool(
            intervention and not self.applies(intervention)
        )

    def intervention(self, pod: Pod, node: Node, budget: Budget) -> Cause | None:
        """The uncertain cause, if an operator may change the budget so that it allows the eviction."""
        if budget.swaps is None and self._only_down_on(budget, node):
            text = "Rook would swap the budget for this host's OSDs, but no CephCluster shows that Rook runs"
            return Cause("unknown-controller", text, "Check the Rook operator.", certain=False)
        if budget.operator and pod.owner and "." in pod.owner.kind:
            text = f"the budget's owner, a {budget.operator}, may move the pod or change the budget once it is needed"
            return Cause("unknown-controller", text, "See that operator's notes on node drains.", certain=False)
        return None

    def _only_down_on(self, budget: Budget, node: Node) -> bool:
        down = {pod.node for pod in self.unhealthy_members(budget)}
        return down | {eviction.left.name if eviction.left else "" for eviction in self.evictions[budget].values()} == {
            node.name
        }

    def unhealthy_members(self, budget: Budget) -> list[Pod]:
        return [pod for pod in budget.members if not pod.ready and pod not in self.gone]

    def _remove(self, pod: Pod, node: Node) -> None:
        if pod.budgets and self.is_ready(pod):
            for budget in pod.budgets:
                self._health_change[budget] -= 1
        self._started.discard(pod)
        self.gone.add(pod)
        self.scheduler.unbind(pod, node)
        if pod in self.to_evict.get(node, ()):
            self.to_evict[node].remove(pod)
        if not (pod.stays or pod.leaving):
            for quota in self._shared.snapshot.quotas.get(pod.namespace, ()):
                self._quota_freed[quota].update(pod.requests)
            self._record_eviction(pod, node)

    def _record_eviction(self, pod: Pod, node: Node | None) -> Eviction:
        replacement = self._shared.replacements.of(pod)
        eviction = Eviction(replacement, node)
        for budget in pod.budgets:
            self.evictions[budget][replacement.pod] = eviction
        if node and pod.budgets and self._fails_its_job(pod, replacement.controller):
            eviction.cause = Cause("job-fails", "the eviction makes its Job fail", "Let the job finish first.")
        elif node and (unmade := replacement.unmade) and (unmade.certain or pod.budgets) and self.applies(unmade):
            eviction.cause = unmade
        else:
            self._waiting.append(eviction)
        return eviction

    def _fails_its_job(self, pod: Pod, controller: Controller | None) -> bool:
        """An eviction counts as a failure, and a Job that is out of retries deletes its other pods."""
        if controller is None or controller.retries is None:
            return False
        self._losses[controller] += 1
        if self._losses[controller] == max(controller.retries, 0) + 1:
            for sibling in self._shared.replacements.siblings(pod):
                if sibling not in self.gone and (home := self._shared.layout.nodes.get(sibling.node)):
                    self._remove(sibling, home)
        return self._losses[controller] > controller.retries

    def _place_waiting(self) -> None:
        progress = True
        while progress and self._waiting:
            evictions, self._waiting = {eviction.replacement.pod: eviction for eviction in self._waiting}, []
            unplaced = [evictions[pod] for pod in self._in_order(evictions) if not self._place(evictions[pod])]
            for eviction in unplaced:
                rules = eviction.replacement.pod.node_rules
                is_unschedulable = eviction.is_made and not self._shared.layout.eligible(rules).admitted
                (self._unschedulable[eviction.left] if is_unschedulable else self._waiting).append(eviction)
            progress = len(unplaced) < len(evictions)

    def _make(self, eviction: Eviction) -> bool:
        pod = eviction.replacement.pod
        for earlier in eviction.replacement.after:
            if not self.is_ready(self._shared.replacements.of(earlier).pod if earlier in self.gone else earlier):
                text = f"its StatefulSet makes it only once {earlier.name} is Ready"
                eviction.cause = Cause("ordered-start", text, f"See to it that {earlier.name} runs.")
                self.saw_contention |= earlier in self.gone
                return False
        quotas = [quota for quota in self._shared.snapshot.quotas.get(pod.namespace, ()) if quota.judgeable]
        for quota in quotas:
            freed = self._quota_freed[quota]
            if any(0 < pod.requests.get(n, 0) > freed[n] - excess for n, excess in quota.excess.items()):
                text = f"the quota {quota.name} is exceeded and refuses a replacement"
                eviction.cause, self.saw_contention = Cause("quota", text, "Raise the quota."), True
                return False
        for quota in quotas:
            self._quota_freed[quota].subtract(pod.requests)
            self.saw_contention = True
        eviction.cause, eviction.is_made = None, True
        return True

    def _place(self, eviction: Eviction) -> bool:
        replacement, pod = eviction.replacement, eviction.replacement.pod
        node = (eviction.is_made or self._make(eviction)) and (
            self._fixed_node(replacement) if replacement.node else self._schedule(eviction)
        )
        if not node:
            return False
        self.scheduler.bind(pod, node)
        if not node.ready:
            text = f"its replacement may land on {node.name}, which is not Ready"
            eviction.cause = Cause("node-not-ready", text, "Repair that node.")
        elif self.applies(replacement.unready):
            eviction.cause = replacement.unready
        elif pod.device_claims and self.applies(doubt := self.scheduler.allocator.doubts.get(pod)):
            eviction.cause = doubt
        else:
            self._started.add(pod)
            for budget in pod.budgets:
                self._health_change[budget] += 1
                del self.evictions[budget][pod]
        return True

    def _fixed_node(self, replacement: Replacement) -> Node | None:
        node = self._shared.layout.nodes.get(replacement.node)
        return None if node is None or (replacement.waits_for_uncordon and self.scheduler.is_cordoned(node)) else node

    def _schedule(self, eviction: Eviction) -> Node | None:
        pod, scheduler = eviction.replacement.pod, self.scheduler
        wanted = ENOUGH_NODES if pod.budgets or self._scenario.pick != "first" else 1
        options, victims = scheduler.options(pod, wanted, eviction.failed_at), {}
        if not options:
            eviction.failed_at = len(scheduler.freed_nodes)
            victims = scheduler.preemptions(pod, wanted)
            options = list(victims)
        if victims or (pod.budgets and len(options) < ENOUGH_NODES and self._is_contested(pod)):
            self.saw_contention = True
        if not options:
            return None
        node = self._pick(options)
        for victim in victims.get(node, ()):
            if victim in scheduler.pods_on(node):  # an earlier victim's Job may have taken it along
                self._remove(victim, node)
            self.preempted.append((eviction, victim))
            scheduler.freed_nodes.append(node)
        return node

    def _is_contested(self, pod: Pod) -> bool:
        """False where no node that stays open has room for the pod even before any other has moved."""
        if self.scheduler.freed_nodes or pod.node_rules.tolerates(CORDON):
            return True
        return any(not self.scheduler.is_cordoned(node) for node in self._shared.layout.nodes_with_room(pod))

    def _pick(self, options: Sequence[Node]) -> Node:
        if self._chance:
            return self._chance.choice(options)
        if self._scenario.pick == "first":
            return options[0]
        free = self.scheduler.free
        cpus = [free[node].get("cpu", 0) for node in options]
        return options[cpus.index(max(cpus) if self._scenario.pick == "most-free" else min(cpus))]
