"""What the modules `entitlement_info` and `cluster_entitlement` do."""

from __future__ import annotations

import datetime
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from ...cluster.machine_config.gpu_pool import gpu_pool_name
from ...cluster.machine_config.ignition import files_of
from ...cluster.machine_config.request import object_name, read_options
from ...cluster.machine_config.rollout import roll_out
from ...cluster.machine_config.state import State, read_state
from ...cluster.pools import MASTER, ROLE, WORKER, note, target_of
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import IMAGE_STREAM, Object
from ...kube.objects import is_ours, labels_of, name_of
from .certificate import check_dates
from .configs import (
    entitlement_configs,
    entitlement_in,
    entitlement_paths,
    nodes_losing_entitlement,
    plan_install,
    plan_removal,
)
from .sources import given_entitlement
from .toolkit import FIRST_UNSUPPORTED, UNSUPPORTED, Toolkit, assess, builds_nvidia_driver


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)


def _toolkit(cluster: Cluster, state: State, named: Collection[str]) -> Toolkit:
    return assess(state.version, cluster.get(IMAGE_STREAM, "driver-toolkit", "openshift"), state.nodes.values(), named)


def _config_data(config: Object) -> dict[str, Any]:
    entitlement = entitlement_in(files_of(config))
    return {
        "name": name_of(config),
        "role": labels_of(config).get(ROLE),
        "paths": entitlement_paths(config),
        "ours": is_ours(config),
        "certificate": entitlement.as_data(_now()) if entitlement else None,
    }


def entitlement_info(cluster: Cluster, params: Mapping[str, Any]) -> dict[str, Any]:
    given, state, now = given_entitlement(cluster, params), read_state(cluster), _now()
    warnings = check_dates(given, now, params["warn_days"]) if given else []
    named = [object_name(name, "node") for name in params["nodes"] or ()]
    toolkit = _toolkit(cluster, state, named)
    warnings += [toolkit.warning] if toolkit.warning else []
    in_rendered = {name: entitlement_in(files_of(config)) for name, config in state.rendered.items()}
    nodes: list[dict[str, Any]] = []
    for name in named or [name for name, node in state.nodes.items() if builds_nvidia_driver(node)]:
        # A node that has not joined yet will boot with the workers' config.
        config = note(state.nodes[name], "currentConfig") if name in state.nodes else ""
        found = in_rendered.get(config or target_of(state.pools.get(WORKER, {})))
        nodes.append({"name": name, "certificate": found.as_data(now) if found else None})
        if found and not toolkit.serves and found.is_valid(now):
            warnings += check_dates(found, now, params["warn_days"])
    entitled = bool(nodes) and all(node["certificate"] and node["certificate"]["valid"] for node in nodes)
    reason = [toolkit.reason]
    if not toolkit.serves:
        reason += _why_entitled_or_not(nodes, entitled) + ([UNSUPPORTED] if state.version >= FIRST_UNSUPPORTED else [])
    return {
        "needed": not toolkit.serves,
        "missing": not toolkit.serves and not entitled,
        "reason": " ".join(reason),
        "certificate": given.as_data(now) if given else None,
        "configs": list(map(_config_data, entitlement_configs(state))),
        "nodes": nodes,
        "warnings": list(dict.fromkeys(warnings)),
    }


def _why_entitled_or_not(nodes: list[dict[str, Any]], entitled: bool) -> list[str]:
    if entitled:
        return ["The nodes already get an entitlement that is in date."]
    expired = [node for node in nodes if node["certificate"] and not node["certificate"]["valid"]]
    return [f"The entitlement that {n['name']} gets expired on {n['certificate']['expires']}." for n in expired[:1]]


def cluster_entitlement(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    options = read_options(params)
    if params["state"] == "absent":
        state = read_state(cluster)
        change = plan_removal(state, params["remove_old"])
        result = roll_out(cluster, state, change.configs, options, check_mode)
        return result | {"warnings": change.warnings + result["warnings"], "certificate": None, "superseded": []}

    entitlement = given_entitlement(cluster, params)
    if entitlement is None:
        raise GpuFleetError("No entitlement is given: set certificate, content or from_cluster.")
    warnings = check_dates(entitlement, _now(), params["warn_days"])
    state = read_state(cluster)
    if (toolkit := _toolkit(cluster, state, options.nodes)).serves:
        warnings.append(f"{toolkit.reason} It is installed since a certificate is given.")
    if state.version >= FIRST_UNSUPPORTED:
        warnings.append(UNSUPPORTED)
    pool = object_name(params["pool"], "pool") or gpu_pool_name(state.pools)
    change = plan_install(state, entitlement, pool, params["remove_old"])
    # Only a pool named for GPUs is created, so that a mistyped `worker` does not become one.
    options = replace(options, gpu_pool=pool if pool not in (MASTER, WORKER) and "gpu" in pool else "")
    others = [] if toolkit.serves else [name for name, node in state.nodes.items() if builds_nvidia_driver(node)]
    # These would reboot without any entitlement, and then fail to build their driver.
    losing = nodes_losing_entitlement(state, change, others)
    options = replace(options, nodes=tuple(dict.fromkeys((*options.nodes, *losing))))
    result = roll_out(cluster, state, change.configs, options, check_mode, also_needed_on=others)
    return result | {
        "warnings": warnings + change.warnings + result["warnings"],
        "certificate": entitlement.as_data(_now()),
        "superseded": change.superseded,
    }
