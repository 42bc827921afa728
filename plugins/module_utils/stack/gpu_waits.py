"""Hands each node to its vendor's wait."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Callable, Protocol

from ..addresses import host_name
from ..cluster.operators import OPERATOR_OF_VENDOR, namespace_of
from ..kube.client import Cluster
from ..kube.node_wait import Outcome, node_results
from .amd import allocatable as amd
from .nfd.labelled import wait_until_labelled
from .nvidia import allocatable as nvidia


class Judge(Protocol):
    """Knows why nodes wait. The diagnosis is a layer above this one, so the module hands it in."""

    def __call__(self, names: Sequence[str]) -> Mapping[str, Outcome]: ...

    def explain(self, outcomes: Mapping[str, Outcome]) -> dict[str, Outcome]: ...


def wait_for_gpus(cluster: Cluster, params: Mapping[str, Any], check_mode: bool, judge: Judge) -> dict[str, Any]:
    nodes = {host_name(entry["name"]): entry for entry in params["nodes"]}
    timeout = 0 if check_mode else params["wait_timeout"]
    if params["state"] == "labelled":
        outcomes = wait_until_labelled(
            cluster, {name: entry["vendor"] for name, entry in nodes.items()}, timeout, judge
        )
    else:
        outcomes = {}
        shared = [host_name(name) for name in params["sharing_follows"] or ()]
        waits: dict[str, Callable[..., dict[str, Outcome]]] = {
            "nvidia": partial(nvidia.wait_until_allocatable, sharing_follows=shared),
            "amd": amd.wait_until_allocatable,
        }
        for vendor, wait in waits.items():
            counts = {name: node["gpu_count"] for name, node in nodes.items() if (node["vendor"] or "nvidia") == vendor}
            if counts:
                namespace = params["operator_namespace"] or namespace_of(cluster, OPERATOR_OF_VENDOR[vendor])
                outcomes |= wait(cluster, counts, namespace, timeout, give_up=judge)
    outcomes = outcomes if check_mode else judge.explain(outcomes)
    return {"nodes": node_results({name: outcomes[name] for name in nodes})}
