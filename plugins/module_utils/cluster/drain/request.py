"""From the options of `drain_info` to plans, and from plans to its result."""

from __future__ import annotations

import contextlib
import difflib
import gc
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ...errors import GpuFleetError
from ...kube.client import ApiError, Cluster
from ...kube.kinds import MACHINE_CONFIG_POOL, NODE, Object
from ...kube.objects import name_of
from ...wording import listing
from ..pools import idle_unavailable, max_unavailable, members_by_pool
from .forecast import DRAINABLE, DrainQueue, NodeForecast, Plan, forecast, unjudged
from .reading import read_snapshot

DRAIN, ROLLOUT, REMOVAL = "drain", "rollout", "removal"


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A forecast makes no garbage cycles until it ends, and searching for them costs a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def forecast_plans(cluster: Cluster, nodes: Sequence[Object], plans: Sequence[Plan]) -> list[NodeForecast]:
    """`nodes` are all of the cluster's."""
    targets = {name for plan in plans for name in plan.nodes}
    with _without_garbage_collection():
        return forecast(read_snapshot(cluster, nodes, targets), plans) if targets else []


def _existing(wanted: Sequence[str], known: Collection[str], what: str) -> list[str]:
    names = list(dict.fromkeys(name.strip().lower().rstrip(".") for name in wanted))
    if missing := sorted(set(names) - set(known)):
        short = [name for name in known if name.partition(".")[0] == missing[0].partition(".")[0]]
        close = short or difflib.get_close_matches(missing[0], known, cutoff=0.4)
        hint = f"Did you mean {listing(close)}?" if close else f"See `oc get {what.lower()}s`."
        raise GpuFleetError(f"The cluster has no {what} {listing(list(map(repr, missing)))}. {hint}")
    return names


def _at_once(concurrent: object, count: int) -> int | None:
    text = str(concurrent).strip().lower()
    if concurrent is None or not text:
        return None
    if text in ("all", "true", "yes"):
        return max(count, 1)
    if text in ("false", "no"):
        return 1
    given = re.fullmatch(r"0*([1-9][0-9]{0,5}) *(%?)", text)
    if not given:
        raise GpuFleetError(f"concurrent must be a number from 1, a percentage or `all`, not {concurrent!r}.")
    return max(1, count * int(given[1]) // 100) if given[2] else int(given[1])


def plans_for(queues: Sequence[DrainQueue], purpose: str) -> list[Plan]:
    if purpose == DRAIN:
        groups = (nodes[at : at + at_once] for nodes, at_once in queues for at in range(0, len(nodes), at_once))
        return [Plan([DrainQueue(group, len(group))]) for group in groups]
    return [Plan(queues, nodes_return=purpose == ROLLOUT)]


def _pool_queues(
    cluster: Cluster, nodes: Sequence[Object], wanted: Sequence[str], concurrent: object
) -> tuple[list[DrainQueue], list[str]]:
    pools = {name_of(pool): pool for pool in cluster.items(MACHINE_CONFIG_POOL)}
    members = members_by_pool(nodes, pools.values())
    queues, warnings = [], []
    for name in _existing(wanted, pools, "MachineConfigPool"):
        names = list(map(name_of, members[name]))
        queues.append(DrainQueue(names, _at_once(concurrent, len(names)) or max_unavailable(pools[name], len(names))))
        if waiting := idle_unavailable(members[name]):
            warnings.append(
                f"Whatever its drains do, the pool {name} cannot finish a rollout while {listing(waiting)}."
            )
    return queues, warnings


def _result(forecasts: Sequence[NodeForecast], warnings: list[str]) -> dict[str, Any]:
    return {
        "safe": all(node.verdict == DRAINABLE for node in forecasts),
        "nodes": [node.as_data() for node in forecasts],
        "warnings": warnings if forecasts else ["No node is selected, so nothing was judged."],
    }


def drain_info(cluster: Cluster, params: Mapping[str, Any]) -> dict[str, Any]:
    names, pools, selector = params["nodes"], params["pools"], (params["label_selector"] or "").strip()
    if sum(map(bool, (names, pools, selector))) > 1:
        raise GpuFleetError("Give only one of nodes, label_selector and pools.")
    try:
        nodes = list(cluster.items(NODE))
    except ApiError as error:
        if error.status != 403 or not names:
            raise
        return _result(unjudged(names, "these credentials may not list nodes"), [])
    warnings: list[str] = []
    if pools:
        queues, warnings = _pool_queues(cluster, nodes, pools, params["concurrent"])
    else:
        known = list(map(name_of, nodes))
        if selector:
            names = [name for name in map(name_of, cluster.items(NODE, labelSelector=selector)) if name in known]
        elif names is None and pools is None:
            names = known
        names = _existing(names or (), known, "node")
        queues = [DrainQueue(names, _at_once(params["concurrent"], len(names)) or 1)]
    plans = plans_for(queues, params["purpose"] or (ROLLOUT if pools else DRAIN))
    return _result(forecast_plans(cluster, nodes, plans), warnings)
