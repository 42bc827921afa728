"""What the cluster knows of a machine that may or may not have joined."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ansible.module_utils.basic import missing_required_lib

from ..errors import GpuFleetError
from ..join.csr_rules import CLIENT_SIGNER, read_request
from ..kube.client import Cluster
from ..kube.kinds import CSR, NODE
from ..kube.objects import dig, name_of
from .owners import Owners
from .targets import read_targets


def _asking(cluster: Cluster) -> set[str | None]:
    undecided = (csr for csr in cluster.items(CSR) if not dig(csr, "status", "conditions"))
    try:
        return {request.node for request in map(read_request, undecided) if request.signer == CLIENT_SIGNER}
    except ImportError:
        raise GpuFleetError(missing_required_lib("cryptography")) from None


def presence(cluster: Cluster, entries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    targets = read_targets(entries)
    nodes = {name_of(node): node for node in cluster.items(NODE) if name_of(node) in targets}
    owners, asking = Owners.read(cluster), _asking(cluster) if len(nodes) < len(targets) else set()
    return {
        "nodes": [
            {
                "name": name,
                "registered": name in nodes,
                "asking": name in asking and name not in nodes,
                "owned": owners.objection(name, mac, nodes.get(name)),
            }
            for name, mac in targets.items()
        ]
    }
