"""One possible course of a drain or a rollout: evictions, replacements, and budgets that come back or do not."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .layout import Layout
from .model import CORDON, OUTDATED_BUDGET, RECENT_EVICTION, Budget, Cause, Controller, Node, Pod, Quota, Snapshot
from .scheduler import Scheduler
from .succession import Succession, Successor

# A guarded pod with fewer nodes to choose from may lose them to other pods, so other courses are tried too.
AMPLE = 8


class Course(NamedTuple):
    """The choices that a real cluster makes by chance or by scores. The default is the plainest."""

    hopeful: bool = False  # whatever cannot be judged turns out well
    guarded_first: bool = False
    large_first: bool = True
    pick: str = "first"  # or roomiest, tightest, random
    seed: int = 0


@dataclass(eq=False)
class Gap:
    """An evicted pod whose successor is not Ready."""

    successor: Successor
    left: Node | None
    cause: Cause | None = None  # None while it lacks only a node
    is_made: bool = False
    failed_at: int | None = None


class Known(NamedTuple):
    """What all simulations of one cluster share."""

    snapshot: Snapshot
    layout: Layout
    succession: Succession


class Simulation:
    def __init__(self, known: Known, course: Course) -> None:
        self._known, self._course = known, course
        self._chance = random.Random(course.seed) if course.pick == "random" else None
        self.scheduler = Scheduler(known.layout)
        self.to_evict: dict[Node, list[Pod]] = {}
        self.gaps: dict[Budget, dict[Pod, Gap]] = defaultdict(dict)
        self._waiting: list[Gap] = []
        # By the node that they left, those that no node admits. Trying them again after each drain would be quadratic.
        self._placeless: dict[Node | None, list[Gap]] = defaultdict(list)
        self.preempted: list[tuple[Gap, Pod]] = []
        self.gone: set[Pod] = set()
        # Whether another course might end otherwise.
        self.met_doubt = self.met_refusal = self.met_scarcity = False
        self._started: set[Pod] = set()
        self._health_change: Counter[Budget] = Counter()
        self._losses: Counter[Controller] = Counter()
        self._quota_freed: dict[Quota, Counter[str]] = defaultdict(Counter)

    def begin(self, node: Node) -> None:
        """A drain lists the node's pods once, so one that lands there later is not its business."""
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
            self._open_gap(pod, None).is_made = True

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

    def left_pending(self, node: Node) -> list[Gap]:
        return [*(gap for gap in self._waiting if gap.left is node), *self._placeless.get(node, ())]

    def is_ready(self, pod: Pod) -> bool:
        return pod in self._started or (pod.ready and pod not in self.gone)

    def _is_unready(self, pod: Pod) -> bool:
        return not self.is_ready(pod)

    def healthy(self, budget: Budget) -> int:
        return budget.healthy + self._health_change[budget]

    def applies(self, cause: Cause | None) -> bool:
        if cause and not cause.certain:
            self.met_doubt = True
            return not self._course.hopeful
        return cause is not None

    def _in_order(self, pods: Iterable[Pod]) -> list[Pod]:
        if self._chance:
            listed = list(pods)
            return self._chance.sample(listed, len(listed))
        first, sign = self._course.guarded_first, -1 if self._course.large_first else 1
        return sorted(
            pods,
            key=lambda p: (
                bool(p.budgets) != first,
                sign * p.requests.get("cpu", 0),
                sign * p.requests.get("memory", 0),
            ),
        )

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
        self.met_refusal = True
        # Had it asked before the healthy pods left, it might have been let go.
        self.met_scarcity |= pod.budgets[0].desired == 0 and self._is_unready(pod)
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
        """An operator that may lift a refusal."""
        if budget.swaps is None and self._only_down_on(budget, node):
            text = "Rook would swap the budget for this host's OSDs, but no CephCluster shows that Rook runs"
            return Cause("unknown-controller", text, "Check the Rook operator.", certain=False)
        if budget.operator and pod.owner and "." in pod.owner.kind:
            text = f"the budget's owner, a {budget.operator}, may move the pod or change the budget once it is needed"
            return Cause("unknown-controller", text, "See that operator's notes on node drains.", certain=False)
        return None

    def _only_down_on(self, budget: Budget, node: Node) -> bool:
        down = {pod.node for pod in self.sick_members(budget)}
        return down | {gap.left.name if gap.left else "" for gap in self.gaps[budget].values()} == {node.name}

    def sick_members(self, budget: Budget) -> list[Pod]:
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
            for quota in self._known.snapshot.quotas.get(pod.namespace, ()):
                self._quota_freed[quota].update(pod.requests)
            self._open_gap(pod, node)

    def _open_gap(self, pod: Pod, node: Node | None) -> Gap:
        successor = self._known.succession.of(pod)
        gap = Gap(successor, node)
        for budget in pod.budgets:
            self.gaps[budget][successor.pod] = gap
        if node and pod.budgets and self._fails_its_job(pod, successor.controller):
            gap.cause = Cause("job-fails", "the eviction makes its Job fail", "Let the job finish first.")
        elif node and successor.unmade and (successor.unmade.certain or pod.budgets) and self.applies(successor.unmade):
            gap.cause = successor.unmade
        else:
            self._waiting.append(gap)
        return gap

    def _fails_its_job(self, pod: Pod, controller: Controller | None) -> bool:
        """An eviction counts as a failure, and a Job that is out of retries deletes its other pods."""
        if controller is None or controller.retries is None:
            return False
        self._losses[controller] += 1
        if self._losses[controller] == max(controller.retries, 0) + 1:
            for sibling in self._known.succession.siblings(pod):
                if sibling not in self.gone and (home := self._known.layout.nodes.get(sibling.node)):
                    self._remove(sibling, home)
        return self._losses[controller] > controller.retries

    def _place_waiting(self) -> None:
        progress = True
        while progress and self._waiting:
            gaps, self._waiting = {gap.successor.pod: gap for gap in self._waiting}, []
            unplaced = [gaps[pod] for pod in self._in_order(gaps) if not self._place(gaps[pod])]
            for gap in unplaced:
                is_placeless = gap.is_made and not self._known.layout.reach(gap.successor.pod.node_rules).admitted
                (self._placeless[gap.left] if is_placeless else self._waiting).append(gap)
            progress = len(unplaced) < len(gaps)

    def _make(self, gap: Gap) -> bool:
        pod = gap.successor.pod
        for earlier in gap.successor.after:
            if not self.is_ready(self._known.succession.of(earlier).pod if earlier in self.gone else earlier):
                text = f"its StatefulSet makes it only once {earlier.name} is Ready"
                gap.cause = Cause("ordered-start", text, f"See to it that {earlier.name} runs.")
                self.met_scarcity |= earlier in self.gone
                return False
        quotas = [quota for quota in self._known.snapshot.quotas.get(pod.namespace, ()) if quota.judgeable]
        for quota in quotas:
            freed = self._quota_freed[quota]
            if any(0 < pod.requests.get(n, 0) > freed[n] - excess for n, excess in quota.excess.items()):
                text = f"the quota {quota.name} is exceeded and refuses a replacement"
                gap.cause, self.met_scarcity = Cause("quota", text, "Raise the quota."), True
                return False
        for quota in quotas:
            self._quota_freed[quota].subtract(pod.requests)
            self.met_scarcity = True
        gap.cause, gap.is_made = None, True
        return True

    def _place(self, gap: Gap) -> bool:
        successor, pod = gap.successor, gap.successor.pod
        node = (gap.is_made or self._make(gap)) and (
            self._fixed_node(successor) if successor.node else self._schedule(gap)
        )
        if not node:
            return False
        self.scheduler.bind(pod, node)
        if not node.ready:
            gap.cause = Cause(
                "node-not-ready", f"its replacement may land on {node.name}, which is not Ready", "Repair that node."
            )
        elif self.applies(successor.unready):
            gap.cause = successor.unready
        else:
            self._started.add(pod)
            for budget in pod.budgets:
                self._health_change[budget] += 1
                del self.gaps[budget][pod]
        return True

    def _fixed_node(self, successor: Successor) -> Node | None:
        node = self._known.layout.nodes.get(successor.node)
        return None if node is None or (successor.waits_for_uncordon and self.scheduler.is_cordoned(node)) else node

    def _schedule(self, gap: Gap) -> Node | None:
        pod, scheduler = gap.successor.pod, self.scheduler
        wanted = AMPLE if pod.budgets or self._course.pick != "first" else 1
        options, victims = scheduler.options(pod, wanted, gap.failed_at), {}
        if not options:
            gap.failed_at = len(scheduler.relieved)
            victims = scheduler.preemptions(pod, wanted)
            options = list(victims)
        self.met_scarcity |= bool(victims) or (bool(pod.budgets) and len(options) < AMPLE and self._is_contested(pod))
        if not options:
            return None
        node = self._pick(options)
        for victim in victims.get(node, ()):
            if victim in scheduler.pods_on(node):  # an earlier victim's Job may have taken it along
                self._remove(victim, node)
            self.preempted.append((gap, victim))
            scheduler.relieved.append(node)
        return node

    def _is_contested(self, pod: Pod) -> bool:
        """False where no node that stays open has room for the pod even before any other has moved."""
        if self.scheduler.relieved or pod.node_rules.tolerates(CORDON):
            return True
        return any(not self.scheduler.is_cordoned(node) for node in self._known.layout.roomy(pod))

    def _pick(self, options: Sequence[Node]) -> Node:
        if self._chance:
            return self._chance.choice(options)
        if self._course.pick == "first":
            return options[0]
        free = self.scheduler.free
        cpus = [free[node].get("cpu", 0) for node in options]
        return options[cpus.index(max(cpus) if self._course.pick == "roomiest" else min(cpus))]
