"""Pools that an interrupted rollout left paused. A paused pool gets no update, and holds back a cluster upgrade."""

from __future__ import annotations

import json
from typing import Any

from ...kube.client import Cluster
from ...kube.kinds import MACHINE_CONFIG_POOL, Object
from ...kube.objects import name_of
from ...wording import listing
from ..pools import members_by_pool, note, sources, target_of
from . import pausing
from .ignition import config_by_path, entries_of, in_merge_order, kernel_arguments, read_entry
from .state import State, read_state


def _is_rendered(state: State, pool: Object) -> bool:
    """The operator renders seconds after a write, and the sources' names do not show an edit."""
    selected, rendered = state.configs_of(pool), state.rendered.get(target_of(pool))
    if rendered is None or sources(pool, "spec") != set(map(name_of, selected)):
        return False
    marked, entries = pausing.paused_by_us_for(pool), entries_of(rendered)
    ours = {
        path: config for path, config in config_by_path(selected, state.version).items() if name_of(config) in marked
    }
    arguments = {word for config in in_merge_order(selected, state.version) for word in kernel_arguments(config)}
    return arguments <= set(kernel_arguments(rendered)) and all(
        read_entry(entries.get(path)) == read_entry(entries_of(config)[path]) for path, config in ours.items()
    )


def nodes_held_back(state: State, pool: Object) -> list[str]:
    """Those that would start an update if the pool were resumed."""
    members = members_by_pool(state.nodes.values(), state.pools.values())[name_of(pool)]
    is_rendered = _is_rendered(state, pool)
    return [name_of(node) for node in members if not is_rendered or note(node, "desiredConfig") != target_of(pool)]


def still_paused(pool: Object, held_back: list[str]) -> str:
    patch = json.dumps({"spec": {"paused": False}})
    return (
        f"The pool {name_of(pool)} is still paused by an interrupted rollout of "
        f"{listing(sorted(pausing.paused_by_us_for(pool)))}, and resuming it may reboot {listing(held_back)}. "
        f"Run that stage again to finish it, or use `oc patch mcp {name_of(pool)} --type merge -p '{patch}'`."
    )


def resume_safe_pools(cluster: Cluster, state: State, pools: list[Object], check_mode: bool) -> dict[str, Any]:
    """Resumes the pools that we paused, unless that would start an update on a node."""
    resumed, stuck = [], []
    for pool in filter(pausing.paused_by_us_for, pools):
        if held_back := nodes_held_back(state, pool):
            stuck.append({"pool": name_of(pool), "reason": still_paused(pool, held_back)})
            continue
        resumed.append(name_of(pool))
        if not check_mode:
            pausing.resume(cluster, pool)
    return {"changed": bool(resumed), "resumed": resumed, "stuck": stuck}


def has_leftover_pause(cluster: Cluster) -> bool:
    return any(map(pausing.paused_by_us_for, cluster.items(MACHINE_CONFIG_POOL)))


def resume_leftover_pauses(cluster: Cluster, check_mode: bool) -> dict[str, Any]:
    state = read_state(cluster)
    result = resume_safe_pools(cluster, state, list(state.pools.values()), check_mode)
    return {**result, "msg": " ".join(pool["reason"] for pool in result["stuck"])}
