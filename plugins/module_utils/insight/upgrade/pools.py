"""Whether every pool would get through its reboots, and what they cost in GPU work and capacity."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

from ...cluster.drain import forecast
from ...cluster.machine_config.pausing import is_paused, paused_by_us_for
from ...cluster.pools import idle_unavailable, is_degraded, is_updating, max_unavailable, note, pools_selecting
from ...kube.kinds import MACHINE_CONFIG_POOL, NODE, Object
from ...kube.objects import name_of, true_condition
from ...wording import listing
from .checklist import BLOCKED, READY, UNKNOWN, Checklist
from .snapshot import Snapshot

JOBS_SHOWN = 10


def _check_pool(pool: Object, members: list[Object], checklist: Checklist) -> None:
    name = name_of(pool)
    subject = f"MachineConfigPool {name}"
    if is_paused(pool):
        ours = listing(sorted(paused_by_us_for(pool)))
        by_us = f" by an interrupted rollout of {ours}" if ours else ""
        resume = f"`oc patch mcp {name} --type merge -p '{json.dumps({'spec': {'paused': False}})}'`"
        remedy = f"{'Run that rollout again, or resume' if ours else 'Resume'} the pool {name}, which may reboot it: "
        evidence = f"it is paused{by_us}, so its nodes would stay on the old release"
        checklist.add(BLOCKED, "pool-paused", subject, evidence, f"{remedy}{resume}.")
    conditions = filter(None, (true_condition(pool, kind) for kind in ("NodeDegraded", "RenderDegraded", "Degraded")))
    causes = [own.get("message") or own["type"] for own in conditions]
    causes += [f"{name_of(node)}: {note(node, 'reason')}" for node in members if is_degraded(node)]
    if causes:
        remedy = f"Repair the pool {name}: `oc describe mcp {name}`."
        checklist.add(BLOCKED, "pool-degraded", subject, f"it is degraded: {causes[0]}", remedy)
    elif updating := [name_of(node) for node in members if is_updating(node)]:
        remedy = f"Let the pool {name} finish its update: `oc get mcp {name}`."
        checklist.add(BLOCKED, "pool-updating", subject, f"it is updating {listing(updating)}", remedy)
    if waiting := idle_unavailable(members):
        remedy = f"Repair or uncordon the unavailable nodes of the pool {name}: `oc get nodes`."
        checklist.add(BLOCKED, "pool-stalled", subject, f"it cannot finish while {listing(waiting)}", remedy)


def _drains(snapshot: Snapshot) -> dict[str, forecast.NodeForecast]:
    """The Machine Config Operator does not drain a cluster's only node."""
    if len(snapshot.all(NODE)) > 1:
        return {drain.name: drain for drain in snapshot.drains}
    return {drain.name: forecast.NodeForecast(drain.name, warnings=drain.warnings) for drain in snapshot.drains}


def check_pools(snapshot: Snapshot, checklist: Checklist) -> None:
    pools, members = snapshot.all(MACHINE_CONFIG_POOL), snapshot.members
    if not pools and not snapshot.lacks(MACHINE_CONFIG_POOL):
        evidence = "it has no MachineConfigPool, as with a hosted control plane, so its reboots cannot be foreseen"
        checklist.note(UNKNOWN, "no-pools", "the cluster", evidence, "Forecast the drains with the module drain_info.")
    for pool in pools:
        _check_pool(pool, members[name_of(pool)], checklist)
    for node in snapshot.all(NODE):
        if len(names := pools_selecting(node, pools)) > 1:
            evidence = f"the pools {' and '.join(names)} both select it, so neither updates it"
            remedy = f"Leave {name_of(node)} in one pool: `oc get node {name_of(node)} --show-labels`."
            checklist.add(BLOCKED, "node-in-two-pools", f"Node {name_of(node)}", evidence, remedy)
    for name, drain in _drains(snapshot).items():
        if blockers := [blocker for blocker in drain.blockers if blocker.reason != "unreadable"]:
            verdict = BLOCKED if drain.verdict == forecast.BLOCKED else UNKNOWN
            evidence = listing([own.message.removesuffix(own.remedy).strip(" .") for own in blockers])
            holder = blockers[0].budget or blockers[0].pod or name
            remedy = f"Keep {holder} from stopping the drain. {blockers[0].remedy}"
            checklist.add(verdict, f"drain-{verdict}", f"Node {name}", evidence, remedy)


def _capacity(snapshot: Snapshot) -> list[dict[str, Any]]:
    """At worst, the nodes with the most GPUs are away together, in every pool."""
    members = snapshot.members
    offered = {name_of(node): snapshot.gpus(node).allocatable for node in snapshot.all(NODE)}
    rows = []
    for resource in sorted({resource for own in offered.values() for resource in own}):
        away: dict[int, int] = defaultdict(int)
        for pool in snapshot.all(MACHINE_CONFIG_POOL):
            counts = sorted((offered[name_of(node)].get(resource, 0) for node in members[name_of(pool)]), reverse=True)
            for batches in (1, 2):
                away[batches] += sum(counts[: batches * max_unavailable(pool, len(counts))])
        total = sum(own.get(resource, 0) for own in offered.values())
        # A pool takes its next nodes once the last are Ready, which is before their driver is built.
        lowest = {"lowest": total - away[1], "lowest_while_drivers_build": total - away[2]}
        rows.append({"resource": resource, "allocatable": total, **lowest})
    return rows


def disruption(snapshot: Snapshot, checklist: Checklist) -> dict[str, Any]:
    """For one upgrade. Each further minor costs the same again."""
    drains, members, capacity = _drains(snapshot), snapshot.members, _capacity(snapshot)
    jobs = sorted({str(own.pod) for drain in drains.values() for own in drain.warnings if own.reason == "gpu-job"})
    if jobs:
        remedy = "Let them finish, or have them save their work."
        checklist.note(READY, "gpu-jobs-ended", "the drains", f"they end {listing(jobs, JOBS_SHOWN)}", remedy)
    pools = [
        {
            "name": name_of(pool),
            "max_unavailable": max_unavailable(pool, len(members[name_of(pool)])),
            "nodes": [drains[name].as_data() for name in map(name_of, members[name_of(pool)]) if name in drains],
        }
        for pool in snapshot.all(MACHINE_CONFIG_POOL)
    ]
    return {"pools": pools, "gpu_pods": jobs, "capacity": capacity}
