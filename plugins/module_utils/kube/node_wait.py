"""Waiting for a batch of nodes, each of which ends well or badly on its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Callable, Union

from .client import Cluster
from .kinds import Object
from .objects import name_of
from .waiter import Pending, WaitTimeout, Watch, wait_for


@dataclass(frozen=True)
class Outcome:
    ok: bool
    reason: str
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Waiting:
    """`seen` goes into the progress lines; `advice` is added if time runs out."""

    seen: str
    advice: str = ""


NodeState = Union[Outcome, Waiting]
# Given the nodes that still wait, the failures of those that wait in vain.
GiveUp = Callable[[Sequence[str]], Mapping[str, Outcome]]


def _progress(waiting: Mapping[str, Waiting]) -> str:
    names_by_state = defaultdict(list)
    for name, state in waiting.items():
        names_by_state[state.seen].append(name)
    return "; ".join(
        f"{', '.join(names) if len(names) <= 3 else f'{len(names)} nodes'}: {seen}"
        for seen, names in names_by_state.items()
    )


def judging_nodes(state_of: Callable[..., NodeState]) -> Callable[..., dict[str, NodeState]]:
    """A judge for a wait whose first watch is of Nodes. `state_of` gets one Node, and the other lists."""

    def judge(names: Sequence[str], nodes: list[Object], *lists: list[Object]) -> dict[str, NodeState]:
        by_name = {name_of(node): node for node in nodes}
        return {
            name: state_of(by_name[name], *lists)
            if name in by_name
            else Outcome(False, f"There is no Node {name}: it has not joined. See `oc get nodes`.")
            for name in names
        }

    return judge


def wait_for_nodes(
    cluster: Cluster,
    what: str,
    names: Sequence[str],
    watches: Sequence[Watch],
    judge: Callable[..., Mapping[str, NodeState]],
    timeout: float,
    give_up: GiveUp | None = None,
) -> dict[str, Outcome]:
    """Calls `judge` with the names still open and one list for each watch. A timeout fails only the open nodes."""
    outcomes: dict[str, Outcome] = {}
    waiting: dict[str, Waiting] = {}

    def judge_open_nodes(*lists: Any) -> bool | Pending:
        states = judge([name for name in names if name not in outcomes], *lists)
        if give_up:
            states = {**states, **give_up([name for name, state in states.items() if isinstance(state, Waiting)])}
        outcomes.update({name: state for name, state in states.items() if isinstance(state, Outcome)})
        waiting.clear()
        waiting.update({name: state for name, state in states.items() if isinstance(state, Waiting)})
        return Pending(_progress(waiting)) if waiting else True

    try:
        wait_for(cluster, what, watches, judge_open_nodes, timeout)
    except WaitTimeout as error:
        # The last state came from a failed request, not from the judge, so no single node is at fault.
        if not waiting or error.seen != _progress(waiting):
            raise
        gave_up = f"Gave up waiting for {what} after {timeout:g} s" if timeout else "Not yet"
        for name, state in waiting.items():
            outcomes[name] = Outcome(False, f"{gave_up}: {state.seen}. {state.advice}".strip())
    return {name: outcomes[name] for name in names}


def node_results(outcomes: Mapping[str, Outcome]) -> list[dict[str, Any]]:
    return [{"name": name, "ok": o.ok, "reason": o.reason, **o.details} for name, o in outcomes.items()]
