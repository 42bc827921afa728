"""Verdicts: a drain is drainable if it ends in every course that is tried, and blocked if it does in none."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .findings import Finding, blockers, course_warnings, standing_warnings
from .layout import Layout
from .model import Node, Snapshot
from .simulation import Course, Known, Simulation
from .succession import Succession

DRAINABLE, BLOCKED, UNKNOWN = "drainable", "blocked", "unknown"
# Further courses for one plan: as many as make about this many pod moves, within these bounds.
MOVES_TO_TRY, FEWEST_COURSES, MOST_COURSES = 400, 3, 48
BY_CHANCE = "Whether the drain ends depends on the order and the places that the scheduler picks. At worst, "


@dataclass(frozen=True)
class Lane:
    """Nodes that are drained in this order, `width` at a time."""

    nodes: Sequence[str]
    width: int = 1


@dataclass(frozen=True)
class Plan:
    """Lanes run side by side, as pools do. Each plan starts from the cluster as it is."""

    lanes: Sequence[Lane]
    nodes_return: bool = False

    @property
    def nodes(self) -> list[str]:
        return [name for lane in self.lanes for name in lane.nodes]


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


def _play(known: Known, plan: Plan, course: Course, explained: Collection[str] | None = None) -> _Outcome:
    """Without `explained`, the nodes whose blockers are already known, it also gathers warnings."""
    simulation = Simulation(known, course)
    outcome = _Outcome(simulation)
    queues = [deque(known.layout.nodes[name] for name in lane.nodes) for lane in plan.lanes]
    active: list[list[Node]] = [[] for _ in plan.lanes]
    if plan.nodes_return:
        simulation.queue(pod for pod in known.snapshot.pods if not (pod.node or pod.stays or pod.leaving))
    while any(queues) or any(active):
        for lane, queue, started in zip(plan.lanes, queues, active):
            while queue and len(started) < lane.width:
                started.append(queue.popleft())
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
            outcome.warnings[node.name] = list(course_warnings(simulation, node, plan.nodes_return))
        for node in ended:
            simulation.end(node, plan.nodes_return)
        active = [[node for node in started if node not in ended] for started in active]
    return outcome


def _other_courses(first: Simulation, is_sequence: bool) -> Iterator[Course]:
    """The extremes first, then chance."""
    hopes = (False, True) if first.met_doubt else (False,)
    if first.met_doubt:
        yield Course(hopeful=True)
    # Where no eviction had to wait, the replacements' places matter only to a later drain.
    if first.met_scarcity and (first.met_refusal or is_sequence):
        picks = itertools.product((True, False), ("roomiest", "tightest"), (True, False))
        extremes = [Course(False, guarded_first, large_first, pick) for large_first, pick, guarded_first in picks]
        by_chance = (Course(pick="random", seed=seed) for seed in itertools.count())
        count = max(FEWEST_COURSES, min(MOST_COURSES, MOVES_TO_TRY // max(len(first.gone), 1)))
        for course in itertools.islice(itertools.chain(extremes, by_chance), count):
            yield from (course._replace(hopeful=hopeful) for hopeful in hopes)


def _judge(known: Known, plan: Plan) -> Iterator[NodeForecast]:
    first, names = _play(known, plan, Course()), plan.nodes
    ever_stuck, always_stuck = dict(first.stuck), set(first.stuck)
    # What holds a node even if every doubt turns out well.
    despite_hope: dict[str, list[Finding]] = {}
    is_sequence = any(len(lane.nodes) > lane.width for lane in plan.lanes)
    for course in _other_courses(first.simulation, is_sequence):
        if not always_stuck and len(ever_stuck) == len(names):
            break
        stuck = _play(known, plan, course, despite_hope if course.hopeful else ever_stuck).stuck
        despite_hope = {**stuck, **despite_hope} if course.hopeful else despite_hope
        ever_stuck = {**stuck, **ever_stuck}
        always_stuck &= stuck.keys()
    for name in names:
        pods = known.layout.pods_on[known.layout.nodes[name]]
        warnings = [*standing_warnings(known.snapshot, pods), *first.warnings[name]]
        found = ever_stuck.get(name, [])
        if name in always_stuck:
            yield NodeForecast(name, BLOCKED, despite_hope.get(name, found), warnings)
        else:
            yield NodeForecast(name, UNKNOWN if found else DRAINABLE, list(map(_as_uncertain, found)), warnings)


def _as_uncertain(finding: Finding) -> Finding:
    return replace(finding, message=BY_CHANCE + finding.message, certain=False) if finding.certain else finding


def unjudged(names: Sequence[str], error: str) -> list[NodeForecast]:
    remedy = "Ask with credentials that may list nodes, pods and poddisruptionbudgets in all namespaces."
    finding = Finding("unreadable", None, None, f"The drain cannot be judged: {error}. {remedy}", remedy, certain=False)
    return [NodeForecast(name, UNKNOWN, [finding]) for name in names]


def forecast(snapshot: Snapshot, plans: Sequence[Plan]) -> list[NodeForecast]:
    if error := snapshot.unreadable.get("Pod") or snapshot.unreadable.get("PodDisruptionBudget"):
        return unjudged([name for plan in plans for name in plan.nodes], error)
    layout = Layout(snapshot)
    known = Known(snapshot, layout, Succession(snapshot, layout))
    return [verdict for plan in plans for verdict in _judge(known, plan)]


def summary(forecasts: Sequence[NodeForecast], shown: int = 10) -> str:
    """The blockers of those nodes that are not drainable, for an error message."""
    told = [f"{node.name} is {node.verdict}: {finding.message}" for node in forecasts for finding in node.blockers]
    return "\n".join([*told[:shown], *([f"... and {len(told) - shown} more."] if len(told) > shown else [])])
