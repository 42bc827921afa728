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


def _other_scenarios(first: Simulation, is_sequence: bool) -> Iterator[Scenario]:
    """The extreme scenarios first, then random ones."""
    optimism = (False, True) if first.saw_uncertainty else (False,)
    if first.saw_uncertainty:
        yield Scenario(optimistic=True)
    # Where no eviction had to wait, the replacements' places matter only to a later drain.
    if first.saw_contention and (first.saw_refusal or is_sequence):
        picks = itertools.product((True, False), ("most-free", "least-free"), (True, False))
        extremes = [Scenario(False, budgeted_first, large_first, pick) for large_first, pick, budgeted_first in picks]
        by_chance = (Scenario(pick="random", seed=seed) for seed in itertools.count())
        count = max(MIN_SCENARIOS, min(MAX_SCENARIOS, MOVES_TO_TRY // max(len(first.gone), 1)))
        for scenario in itertools.islice(itertools.chain(extremes, by_chance), count):
            yield from (scenario._replace(optimistic=optimistic) for optimistic in optimism)


def _judge(shared: SharedState, plan: Plan) -> Iterator[NodeForecast]:
    first, names = _simulate(shared, plan, Scenario()), plan.nodes
    ever_stuck, always_stuck = dict(first.stuck), set(first.stuck)
    # What blocks a node even if everything uncertain turns out well.
    stuck_at_best: dict[str, list[Finding]] = {}
    is_sequence = any(len(queue.nodes) > queue.at_once for queue in plan.queues)
    for scenario in _other_scenarios(first.simulation, is_sequence):
        if not always_stuck and len(ever_stuck) == len(names):
            break
        stuck = _simulate(shared, plan, scenario, stuck_at_best if scenario.optimistic else ever_stuck).stuck
        stuck_at_best = {**stuck, **stuck_at_best} if scenario.optimistic else stuck_at_best
        ever_stuck = {**stuck, **ever_stuck}
        always_stuck &= stuck.keys()
    for name in names:
        pods = shared.layout.pods_on[shared.layout.nodes[name]]
        warnings = [*standing_warnings(shared.snapshot, pods), *first.warnings[name]]
        found = ever_stuck.get(name, [])
        if name in always_stuck:
            yield NodeForecast(name, BLOCKED, stuck_at_best.get(name, found), warnings)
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
