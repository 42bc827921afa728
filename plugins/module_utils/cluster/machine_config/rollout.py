"""Plans a rollout, forecasts its drains, and carries it out."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Sequence
from typing import Any

from ...errors import GpuFleetError
from ...kube.client import ApiError, Cluster
from ...kube.diffs import creation_diff, object_diff
from ...kube.kinds import MACHINE_CONFIG, MACHINE_CONFIG_POOL, NODE, Object
from ...kube.objects import annotations_of, dig, is_ours, labels_of
from ...kube.own_namespace import OWN_NAMESPACE, save_backup
from ..drain import forecast as drains
from ..drain.request import forecast_plans
from ..pools import WORKER, note
from . import pausing
from .disruption import NONE, REBOOT
from .leftover_pauses import resume_safe_pools
from .other_nodes import other_node_refusals
from .plan import Plan, PoolPlan, make_plan
from .request import Config, Options, refuse_oversize
from .state import State
from .watcher import RenderFailure, RolloutWatcher
from .writes import Write, outline

# The default limit, in seconds: a base, and more for each turn of reboots.
BASE_TIMEOUT, TIMEOUT_PER_TURN = 600, 1200


def _forecast(cluster: Cluster, state: State, plan: Plan) -> list[drains.NodeForecast]:
    queues = [
        drains.DrainQueue([name for name, action in pool.actions.items() if action != NONE], pool.max_unavailable)
        for pool in plan.active
        if not pool.stays_paused and not state.single_node
    ]
    return forecast_plans(cluster, list(state.nodes.values()), [drains.Plan(queues, nodes_return=True)])


def _drain_refusals(forecasts: Sequence[drains.NodeForecast], options: Options) -> list[str]:
    blocked = [node for node in forecasts if node.verdict == drains.BLOCKED]
    unknown = [node for node in forecasts if node.verdict == drains.UNKNOWN]
    if blocked:
        return [f"A drain would hang, and the rollout with it.\n{drains.summary([*blocked, *unknown])}"]
    if unknown and "unknown_drain" not in options.allow:
        return [f"A drain may hang.\n{drains.summary(unknown)}\nTo go on regardless, set `allow: [unknown_drain]`."]
    return []


def _pool_data(pool: PoolPlan) -> dict[str, Any]:
    return {
        "name": pool.name,
        "created": pool.is_new,
        "paused": pool.stays_paused,
        "max_unavailable": pool.max_unavailable,
        "joining": pool.joining,
        "nodes": [{"name": name, "action": action} for name, action in pool.actions.items()],
    }


def _diff(plan: Plan) -> list[Object]:
    return [
        *(
            object_diff(MACHINE_CONFIG, MACHINE_CONFIG.new(write.name), outline(write.before), outline(write.after))
            for write in plan.writes
        ),
        *(creation_diff(MACHINE_CONFIG_POOL, pool.pool) for pool in plan.pools if pool.is_new),
        *(object_diff(NODE, NODE.new(name), {"labels": {}}, {"labels": new}) for name, new in plan.labels.items()),
    ]


def _written(plan: Plan) -> list[str]:
    joining = {name: pool.name for pool in plan.pools for name in pool.joining}
    return [
        *(f"{'' if write.after else 'delete '}MachineConfig {write.name}" for write in plan.writes),
        *(f"MachineConfigPool {pool.name}" for pool in plan.pools if pool.is_new),
        *(f"move Node {name} into the pool {pool}" for name, pool in sorted(joining.items())),
    ]


def _fresh(config: Object) -> Object:
    """The config as it could be created again."""
    metadata = {"labels": labels_of(config), "annotations": annotations_of(config)}
    return MACHINE_CONFIG.new(config["metadata"]["name"], metadata=metadata, spec=config.get("spec") or {})


def _back_up(cluster: Cluster, config: Object) -> str:
    metadata = config["metadata"]
    name = f"machineconfig-{metadata['name'][:200]}-{metadata['uid'][:8]}-{metadata['generation']}"
    save_backup(cluster, name, "machineconfig.json", json.dumps(_fresh(config)).encode())
    return f"{OWN_NAMESPACE}/{name}"


def _write(cluster: Cluster, write: Write) -> Write:
    """Returns the write that undoes it."""
    made = None
    if write.after is None:
        cluster.delete(MACHINE_CONFIG, write.before or {})
    elif write.before is None:
        made = cluster.create(MACHINE_CONFIG, _fresh(write.after))
    else:
        # A replacement, as a merge would keep the keys of an older Ignition spec. It fails if another wrote meanwhile.
        body = _fresh(write.after)
        body["metadata"] = {**write.before["metadata"], **body["metadata"]}
        made = cluster.replace(MACHINE_CONFIG, body)
    return Write(write.name, made, write.before)


def _change(cluster: Cluster, plan: Plan, state: State, names: Sequence[str], watcher: RolloutWatcher) -> None:
    """Brings every pool to its final rendered config before any of its nodes starts, so that each reboots once."""
    paused = [pool for pool in plan.active if pausing.paused_by_us_for(pool.pool)]
    undo: list[Write] = []
    try:
        for pool in plan.active:
            # A node that is about to leave the workers must not start on their new config.
            has_steps = pool.writes > 1 or (pool.name == WORKER and pool.writes and plan.labels)
            if has_steps and not pool.is_new and not pausing.is_paused(pool.pool):
                paused.append(pool)
                pausing.pause(cluster, pool.pool, names)
        for write in sorted(plan.writes, key=lambda write: write.after is None):
            undo.insert(0, _write(cluster, write))
        for pool in plan.active:
            if pool.is_new:
                cluster.create_if_absent(MACHINE_CONFIG_POOL, pool.pool)
        watcher.until_rendered()
    except (RenderFailure, ApiError) as failure:
        for write in undo:
            _write(cluster, write)
        raise GpuFleetError(f"{failure} The MachineConfigs are back as they were." if undo else str(failure)) from None
    else:
        for name, labels in plan.labels.items():
            cluster.patch(NODE, state.nodes[name], {"metadata": {"labels": labels}})
    finally:
        for pool in paused:
            pausing.resume(cluster, pool.pool)


def _hand_over(draft: Cluster, plan: Plan, state: State, configs: Sequence[Config]) -> None:
    for write in plan.writes:
        _write(draft, write)
    for config in (config for config in configs if config.name in state.configs):
        draft.keep(MACHINE_CONFIG, state.configs[config.name])
    for pool in plan.pools:
        if pool.is_new:
            draft.create_if_absent(MACHINE_CONFIG_POOL, pool.pool)
        draft.keep(MACHINE_CONFIG_POOL, pool.pool)
        for name in pool.joining:
            draft.leave(f"move Node {name} into the pool {pool.name}, which reboots it")


def _timeout(plan: Plan, options: Options) -> float:
    if options.wait_timeout is not None:
        return options.wait_timeout
    turns = (sum(action != NONE for action in pool.actions.values()) / pool.max_unavailable for pool in plan.active)
    return BASE_TIMEOUT + TIMEOUT_PER_TURN * math.ceil(max(turns, default=0))


def _rebooted(expected: Collection[str], plan: Plan, before: dict[str, Object], after: dict[str, Object]) -> list[str]:
    def has_rebooted(name: str) -> bool:
        old, new = before[name], after.get(name, before[name])
        boot_ids = [dig(node, "status", "nodeInfo", "bootID") for node in (old, new)]
        updated = note(old, "currentConfig") != note(new, "currentConfig")
        return boot_ids[0] != boot_ids[1] or (name in expected and updated)

    return [name for pool in plan.active for name in pool.actions if has_rebooted(name)]


def _refuse(cluster: Cluster, state: State, plan: Plan, refusals: list[str], check_mode: bool) -> tuple[str, bool]:
    """Returns the message and `changed`: even a refused run resumes a pool that we paused, if that is safe."""
    pauses = resume_safe_pools(cluster, state, [pool.pool for pool in plan.pools], check_mode)
    state_now = "is still paused, until a real run" if check_mode else "is resumed"
    notes = [f"The pool {name}, which an interrupted run had paused, {state_now}." for name in pauses["resumed"]]
    notes += [pool["reason"] for pool in pauses["stuck"]]
    changed = bool(pauses["resumed"]) and not check_mode
    return "\n".join([*refusals, *notes, *([] if changed else ["Nothing was changed."])]), changed


def roll_out(
    cluster: Cluster,
    state: State,
    configs: Sequence[Config],
    options: Options,
    check_mode: bool,
    also_needed_on: Collection[str] = (),
) -> dict[str, Any]:
    refuse_oversize(configs)
    plan = make_plan(state, configs, options, also_needed_on)
    forecasts = _forecast(cluster, state, plan) if options.drain_check else []
    moving = [pool for pool in plan.active if not pool.stays_paused]
    expected = [name for pool in moving for name, action in pool.actions.items() if action == REBOOT]
    waiting = [
        f"The pool {p.name} is paused; its nodes get the change once it is resumed."
        for p in plan.active
        if p.stays_paused
    ]
    result: dict[str, Any] = {
        "changed": bool(
            plan.writes or plan.labels or any(p.is_new or pausing.paused_by_us_for(p.pool) for p in plan.pools)
        ),
        "written": _written(plan),
        "pools": list(map(_pool_data, plan.pools)),
        "rebooted": [],
        "forecast": [node.as_data() for node in forecasts],
        "missing_nodes": [name for name in options.nodes if name not in state.nodes],
        "backups": [],
        "warnings": plan.warnings,
    }
    # A rollout that is already under way cannot be stopped, and its budgets are expected to be used up.
    drain_refusals = _drain_refusals(forecasts, options) if plan.writes or plan.labels else []
    if refusals := [*plan.refusals, *other_node_refusals(moving, options), *drain_refusals]:
        message, changed = _refuse(cluster, state, plan, refusals, check_mode)
        raise GpuFleetError(message, **{**result, "changed": changed})
    result |= {"diff": _diff(plan), "warnings": plan.warnings + waiting}
    if cluster.is_draft:
        _hand_over(cluster, plan, state, configs)
    if check_mode:
        changed = result["changed"] or bool(plan.future_nodes)
        return result | {"changed": changed, "rebooted": expected + plan.future_nodes}
    if not (plan.active or plan.writes):
        return result
    watcher = RolloutWatcher(cluster, state, plan.active, _timeout(plan, options))
    try:
        result["backups"] = [_back_up(cluster, w.before) for w in plan.writes if w.before and not is_ours(w.before)]
        _change(cluster, plan, state, [config.name for config in configs], watcher)
        nodes = watcher.until_updated()
    except GpuFleetError as error:
        raise GpuFleetError(str(error), **result) from None
    return result | {"rebooted": _rebooted(expected, plan, state.nodes, nodes)}
