"""Hands each node to its vendor's wait."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..addresses import host_name
from ..amd import allocatable as amd
from ..kube.client import Cluster
from ..kube.node_wait import node_results
from ..nvidia import allocatable as nvidia
from ..olm.installed import OPERATOR_OF_VENDOR, namespace_of
from ..proof.labelled import wait_until_labelled

WAITS = {"nvidia": nvidia.wait_until_allocatable, "amd": amd.wait_until_allocatable}


def wait_for_gpus(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    nodes = {host_name(entry["name"]): entry for entry in params["nodes"]}
    timeout = 0 if check_mode else params["wait_timeout"]
    if params["state"] == "labelled":
        outcomes = wait_until_labelled(cluster, {name: entry["vendor"] for name, entry in nodes.items()}, timeout)
    else:
        outcomes = {}
        for vendor, wait in WAITS.items():
            counts = {name: node["gpu_count"] for name, node in nodes.items() if (node["vendor"] or "nvidia") == vendor}
            if counts:
                namespace = params["operator_namespace"] or namespace_of(cluster, OPERATOR_OF_VENDOR[vendor])
                outcomes |= wait(cluster, counts, namespace, timeout)
    return {"nodes": node_results({name: outcomes[name] for name in nodes})}
