"""Waits until pools have finished a rollout. `Updated=True` alone may still describe the previous one."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ... import progress
from ...errors import GpuFleetError
from ...kube.client import ApiError, Cluster
from ...kube.kinds import MACHINE_CONFIG, MACHINE_CONFIG_POOL, NODE, Object
from ...kube.objects import dig, is_cordoned, is_ready, name_of, true_condition
from ...kube.waiter import Pending, WaitTimeout, Watch, wait_for
from ...wording import listing
from ..drain.forecast import DrainQueue, Plan, summary
from ..drain.request import forecast_plans
from ..pools import MASTER, idle_unavailable, is_degraded, is_updating, members_by_pool, note, target_of
from .pausing import is_paused
from .plan import PoolPlan
from .state import State

# Seconds: how long a drain may run before it is examined, and how long that finding is reused.
EXAMINE_AFTER, EXAMINE_EVERY = 5.0, 25.0
ASK_AGAIN_AFTER = 10.0


class RenderFailure(GpuFleetError):
    pass


def _render_error(pool: Object) -> str | None:
    failure = true_condition(pool, "RenderDegraded")
    return failure.get("message", "") if failure else None


def _is_draining(node: Object) -> bool:
    # From 4.11 these two differ exactly while a drain is outstanding; earlier releases have neither.
    outstanding = not note(node, "desiredDrain") or note(node, "desiredDrain") != note(node, "lastAppliedDrain")
    return is_updating(node) and is_ready(node) and is_cordoned(node) and outstanding


class RolloutWatcher:
    def __init__(self, cluster: Cluster, before: State, plans: Sequence[PoolPlan], timeout: float) -> None:
        self._cluster, self._before, self._plans = cluster, before, plans
        self._timeout, self._started = timeout, time.monotonic()
        self._holds_goal: dict[tuple[str, str], bool] = {}
        self._next_examination: dict[str, float] = {}
        self._findings: dict[str, str] = {}
        self._nodes: list[Object] = []

    def _time_left(self) -> float:
        return max(0, round(self._timeout - (time.monotonic() - self._started)))

    def until_rendered(self) -> None:
        def judge(pools: list[Object]) -> bool | Pending:
            live = {name_of(pool): pool for pool in pools}
            lacking = [lack for plan in self._plans if (lack := self._unrendered(plan, live.get(plan.name)))]
            return Pending("; ".join(lacking)) if lacking else True

        wait_for(self._cluster, "the rendered configs", [Watch(MACHINE_CONFIG_POOL)], judge, self._time_left())

    def until_updated(self) -> dict[str, Object]:
        """Returns the nodes as they then are."""
        try:
            self._follow()
        except WaitTimeout as timeout:
            unexamined = [node for node in self._nodes if _is_draining(node) and not self._findings.get(name_of(node))]
            found = [self._examine(node) for node in unexamined if any(name_of(node) in p.actions for p in self._plans)]
            outlook = "The operator carries on; run this again to follow it."
            raise GpuFleetError(" ".join(filter(None, [f"{str(timeout).rstrip('.')}.", *found, outlook]))) from None
        return {name_of(node): node for node in self._nodes}

    def _follow(self) -> None:
        watches = [Watch(MACHINE_CONFIG_POOL), Watch(NODE)]
        reboots_control_plane = any(plan.name == MASTER for plan in self._plans)
        while True:
            try:
                wait_for(self._cluster, "the rollout", watches, self._judge_rollout, self._time_left())
                return
            except ApiError as error:
                # After a reboot the API is back minutes before the OAuth server that validates tokens.
                if error.status not in (401, 403) or not reboots_control_plane or not self._time_left():
                    raise
                progress.report(f"waiting for the control plane to accept the credentials again: {error}")
                time.sleep(ASK_AGAIN_AFTER)

    def _judge_rollout(self, pools: list[Object], nodes: list[Object]) -> bool | Pending:
        self._nodes = nodes
        live, members = {name_of(pool): pool for pool in pools}, members_by_pool(nodes, pools)
        lacking = [
            self._unrendered(plan, live.get(plan.name)) or self._unfinished(plan, live[plan.name], members[plan.name])
            for plan in self._plans
            if not plan.stays_paused
        ]
        return Pending("; ".join(filter(None, lacking))) if any(lacking) else True

    def _unrendered(self, plan: PoolPlan, pool: Object | None) -> str:
        if pool is None:
            return f"the pool {plan.name} does not exist"
        key = plan.name, target_of(pool)
        if target_of(pool) and key not in self._holds_goal and (rendered := self._cluster.get(MACHINE_CONFIG, key[1])):
            self._holds_goal[key] = plan.goal.is_in(rendered)
        if plan.goal.is_named_by(pool) and self._holds_goal.get(key):
            return ""
        error = _render_error(pool)
        # A failure that was there before may be the very one that this change repairs.
        if error is not None and error != _render_error(plan.pool):
            raise RenderFailure(f"The pool {plan.name} is RenderDegraded: {error.rstrip('.')}.")
        return f"the pool {plan.name} has not rendered the change" + (f" ({error})" if error else "")

    def _unfinished(self, plan: PoolPlan, pool: Object, members: list[Object]) -> str:
        target = target_of(pool)
        for node in filter(self._has_newly_failed, members):
            said = f"{name_of(node)} is {note(node, 'state')}: {note(node, 'reason').rstrip('.')}."
            why = self._examine(node) if _is_draining(node) else ""
            raise GpuFleetError(" ".join(filter(None, [said, why, f"See `oc describe mcp {plan.name}`."])))
        behind = [node for node in members if is_updating(node) or note(node, "currentConfig") != target]
        names = set(map(name_of, members))
        details = [self._activity(node) for node in behind if is_updating(node)] + idle_unavailable(members)
        details += [f"{name} has not joined it" for name in plan.joining if name not in names]
        if behind and is_paused(pool):
            details.append("it is paused")
        status = pool.get("status") or {}
        is_current = status.get("observedGeneration") == pool["metadata"].get("generation")
        is_settled = dig(status, "configuration", "name") == target and true_condition(pool, "Updated")
        if not (behind or details):
            if is_current and is_settled and not true_condition(pool, "Degraded"):
                return ""
            details = ["its status does not yet say so"]
        count = f"the pool {plan.name} has {len(members) - len(behind)} of {len(members)} nodes updated"
        return f"{count}, {listing(details)}" if details else count

    def _has_newly_failed(self, node: Object) -> bool:
        before = self._before.nodes.get(name_of(node))
        was_allowed = before is not None and is_degraded(before) and note(before, "reason") == note(node, "reason")
        return is_degraded(node) and not was_allowed

    def _activity(self, node: Object) -> str:
        name, now = name_of(node), time.monotonic()
        if not _is_draining(node):
            return f"{name} is {'updating' if is_ready(node) else 'rebooting'}"
        if now >= self._next_examination.setdefault(name, now + EXAMINE_AFTER):
            self._findings[name] = self._examine(node)
            self._next_examination[name] = time.monotonic() + EXAMINE_EVERY
        return self._findings.get(name) or f"{name} is draining"

    def _examine(self, node: Object) -> str:
        if self._before.single_node:
            return ""
        forecasts = forecast_plans(self._cluster, self._nodes, [Plan([DrainQueue([name_of(node)])])])
        return " ".join(summary(forecasts, shown=3).splitlines())
