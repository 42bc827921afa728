"""Verdicts: a node is drainable if its drain ends in every simulated scenario, and blocked if it ends in none."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .findings import Finding, blockers, scenario_warnings, standing_warnings
from .layout import Layout
from .model import Node, Snapshot
from .replacements import Replacements
from .simulation import Scenario, SharedState, Simulation

DRAINABLE, BLOCKED, UNKNOWN = "drainable", "blocked", "unknown"
# A plan gets as many further scenarios as take about this many pod moves in all, within these bounds.
MOVES_TO_TRY, MIN_SCENARIOS, MAX_SCENARIOS = 400, 3, 48
# Blockers that no other order of pods and no other choice of node would lift.
LASTING_REASONS = frozenset(
    (
        *("budget-allows-none", "several-budgets", "budget-broken", "no-controller"),
        *("node-selector", "taint", "volume-topology", "node-not-ready", "stuck-terminating"),
    )
)
AT_WORST = "Whether the drain ends depends on the order and the places that the scheduler picks. At worst, "


class DrainQueue(NamedTuple):
    """Nodes that are drained in this order, `at_once` at a time."""

    nodes: Sequence[str]
    at_once: int = 1


@dataclass(frozen=True)
class Plan:
    """The queues are drained side by side, as pools are. Each plan starts from the cluster as it is."""

    queues: Sequence[DrainQueue]
    nodes_return: bool = False

    @property
    def nodes(self) -> list[str]:
        return [name for queue in self.queues for name in queue.nodes]


@dataclass
class NodeForecast:
    name: str
    verdict: str = DRAINABLE
    blockers: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)

    def as_data(self) -> dict[str, Any]:
        def findings(found: list[Finding]) -> list[dict[str, Any]]:
            return [{**vars(finding), "because_of": list(finding.because_of)} for finding in found]

        return {**vars(self), "blockers": findings(self.blockers), "warnings": findings(self.warnings)}


@dataclass
class _Outcome:
    simulation: Simulation
    stuck: dict[str, list[Finding]] = field(default_factory=dict)
    warnings: dict[str, list[Finding]] = field(default_factory=dict)


def _simulate(shared: SharedState, plan: Plan, scenario: Scenario, explained: Container[str] | None = None) -> _Outcome:
    """`explained` names the nodes whose blockers are already known. Without it, warnings are gathered too."""
    simulation = Simulation(shared, scenario)
    outcome = _Outcome(simulation)
    remaining = [deque(shared.layout.nodes[name] for name in queue.nodes) for queue in plan.queues]
    active: list[list[Node]] = [[] for _ in plan.queues]
    if plan.nodes_return:
        simulation.queue(pod for pod in shared.snapshot.pods if not (pod.node or pod.stays or pod.leaving))
    while any(remaining) or any(active):
        for queue, waiting, started in zip(plan.queues, remaining, active):
            while waiting and len(started) < queue.at_once:
                started.append(waiting.popleft())
                simulation.begin(started[-1])
        evicted = simulation.step()
        ended = [node for node, pods in simulation.to_evict.items() if not pods]
        if not ended and not evicted:
            # Stuck nodes are given up, so that those after them get a verdict of their own.
            ended = list(simulation.to_evict)
            outcome.stuck |= {n.name: [] if n.name in (explained or ()) else blockers(simulation, n) for n in ended}
        elif evicted and len(ended) < len(simulation.to_evict):
            continue  # a reboot takes longer than another round of evictions
        for node in ended if explained is None else ():
            outcome.warnings[node.name] = list(scenario_warnings(simulation, node, plan.nodes_return))
        for node in ended:
            simulation.end(node, plan.nodes_return)
        active = [[node for node in started if node not in ended] for started in active]
    return outcome


def _other_scenarios(count: int) -> Iterator[Scenario]:
    """The extreme scenarios first, then random ones."""
    picks = itertools.product((True, False), ("most-free", "least-free"), (True, False))
    extremes = [Scenario(False, budgeted_first, large_first, pick) for large_first, pick, budgeted_first in picks]
    by_chance = (Scenario(pick="random", seed=seed) for seed in itertools.count())
    return itertools.islice(itertools.chain(extremes, by_chance), count)


class _Trials:
    """What the simulations of one plan have shown so far."""

    def __init__(self, shared: SharedState, plan: Plan) -> None:
        self._shared, self._plan = shared, plan
        self.first = _simulate(shared, plan, Scenario())
        self.ever_stuck, self.always_stuck = dict(self.first.stuck), set(self.first.stuck)
        # What blocks a node even if everything uncertain turns out well.
        self.stuck_at_best: dict[str, list[Finding]] = {}

    def try_others(self) -> None:
        tried = [self.first.simulation]
        if tried[0].saw_uncertainty and not self._is_settled:
            tried.append(self._try(Scenario(optimistic=True)))
        # Where no eviction had to wait, the replacements' places matter only to a later drain.
        is_sequence = any(len(queue.nodes) > queue.at_once for queue in self._plan.queues)
        if not any(own.saw_contention and (own.saw_refusal or is_sequence) for own in tried):
            return
        affordable = min(MAX_SCENARIOS, MOVES_TO_TRY // max(len(tried[0].gone), 1))
        for scenario in _other_scenarios(max(MIN_SCENARIOS, affordable)):
            if self._is_settled:
                return
            # A large plan repeats a scenario optimistically only if that could unblock a node.
            if self._try(scenario).saw_uncertainty and (affordable or self._may_unblock):
                self._try(scenario._replace(optimistic=True))

    def _try(self, scenario: Scenario) -> Simulation:
        explained = self.stuck_at_best if scenario.optimistic else self.ever_stuck
        outcome = _simulate(self._shared, self._plan, scenario, explained)
        if scenario.optimistic:
            self.stuck_at_best = outcome.stuck | self.stuck_at_best
        self.ever_stuck = outcome.stuck | self.ever_stuck
        self.always_stuck &= outcome.stuck.keys()
        return outcome.simulation

    @property
    def _is_settled(self) -> bool:
        """Whether every node is unknown, which no further scenario can change."""
        return not self.always_stuck and len(self.ever_stuck) == len(self._plan.nodes)

    @property
    def _may_unblock(self) -> bool:
        return any(LASTING_REASONS.isdisjoint(own.reason for own in self.blockers(name)) for name in self.always_stuck)

    def blockers(self, name: str) -> list[Finding]:
        """Of a node that was always stuck."""
        return self.stuck_at_best.get(name, self.ever_stuck[name])


def _judge(shared: SharedState, plan: Plan) -> Iterator[NodeForecast]:
    trials = _Trials(shared, plan)
    trials.try_others()
    for name in plan.nodes:
        pods = shared.layout.pods_on[shared.layout.nodes[name]]
        warnings = [*standing_warnings(shared.snapshot, pods), *trials.first.warnings[name]]
        found = trials.ever_stuck.get(name, [])
        if name in trials.always_stuck:
            yield NodeForecast(name, BLOCKED, trials.blockers(name), warnings)
        else:
            yield NodeForecast(name, UNKNOWN if found else DRAINABLE, list(map(_as_uncertain, found)), warnings)


def _as_uncertain(finding: Finding) -> Finding:
    return replace(finding, message=AT_WORST + finding.message, certain=False) if finding.certain else finding


def unjudged(names: Sequence[str], error: str) -> list[NodeForecast]:
    remedy = "Ask with credentials that may list nodes, pods and poddisruptionbudgets in all namespaces."
    finding = Finding("unreadable", None, None, f"The drain cannot be judged: {error}. {remedy}", remedy, certain=False)
    return [NodeForecast(name, UNKNOWN, [finding]) for name in names]


def forecast(snapshot: Snapshot, plans: Sequence[Plan]) -> list[NodeForecast]:
    if error := snapshot.unreadable.get("Pod") or snapshot.unreadable.get("PodDisruptionBudget"):
        return unjudged([name for plan in plans for name in plan.nodes], error)
    layout = Layout(snapshot)
    shared = SharedState(snapshot, layout, Replacements(snapshot, layout))
    return [verdict for plan in plans for verdict in _judge(shared, plan)]


def summary(forecasts: Sequence[NodeForecast], shown: int = 10) -> str:
    """The blockers of those nodes that are not drainable, for an error message."""
    told = [f"{node.name} is {node.verdict}: {finding.message}" for node in forecasts for finding in node.blockers]
    return "\n".join([*told[:shown], *([f"... and {len(told) - shown} more."] if len(told) > shown else [])])
