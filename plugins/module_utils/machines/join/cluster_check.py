"""Is this the intended cluster, and is there room in it for these names and addresses?"""

from __future__ import annotations

import base64
import difflib
import json
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import urlsplit

from ...addresses import host_name
from ...cluster.repair_record import nodes_out
from ...errors import GpuFleetError
from ...gpu.node_reader import managed_vendors
from ...kube.client import Cluster
from ...kube.kinds import CLUSTER_VERSION, INFRASTRUCTURE, NODE, Object
from ...kube.objects import dig, is_control_plane, name_of, true_condition
from ...kube.version import running_version
from .approver import expected_nodes
from .csr_rules import ExpectedNode, claimed_ips
from .obstacles import join_obstacles

USUAL_RUN_SECONDS = 3000
EXISTING = "existing"
SWITCH_ADVICE = "Switch with `oc config use-context`, or correct the connection options."


@dataclass(frozen=True)
class Identity:
    api: str
    domain: str
    id: str
    version: str


def wrong_cluster(found: Identity, domain: str | None, cluster_id: str | None, nodes: Iterable[ExpectedNode]) -> str:
    """Empty if it is the intended one. With no domain or id to go by, the nodes' own domain decides."""
    this = f"Wrong cluster: {found.api} is {found.domain} (id {found.id})"
    if domain and found.domain not in (host_name(domain), host_name(domain).removeprefix("api.")):
        return f"{this}, not {domain}. {SWITCH_ADVICE}"
    if cluster_id and cluster_id.lower() != found.id.lower():
        return f"{this}, not the cluster with id {cluster_id}. {SWITCH_ADVICE}"
    others = [n.name for n in nodes if not any(name.partition(".")[2] == found.domain for name in n.dns_names)]
    if others and not domain and not cluster_id:
        return (
            f"{this}, and {others[0]} is not in that domain. {SWITCH_ADVICE} "
            f"If it is the right cluster, say so with preflight_cluster_domain: {found.domain}"
        )
    return ""


def missing_nodes(names: Iterable[str], nodes: Iterable[Object]) -> dict[str, str]:
    """By name, what to say of each that should have joined and has not."""
    live, missing = list(map(name_of, nodes)), {}
    for name in (name for name in names if name not in live):
        close = [own for own in live if own.partition(".")[0] == name.partition(".")[0]]
        close = close or difflib.get_close_matches(name, live, 1, 0.8)
        advice = f"If it is {close[0]}, set gpu_node_name to that." if close else "See `oc get nodes`."
        missing[name] = f"{name} has gpu_node_provider: existing, and the cluster has no such Node. {advice}"
    return missing


def clashes(expected: Iterable[ExpectedNode], nodes: Iterable[Object], existing: Collection[str] = ()) -> list[str]:
    """One of `existing` may be in the control plane, as on a compact cluster, since its machine is left alone."""
    problems, wanted, live = [], list(expected), {name_of(node): node for node in nodes}
    for new in (new for new in wanted if new.name not in live):
        # Both would claim one name in DNS.
        for name in live.keys() & {spelling for own in new.dns_names for spelling in (own, own.partition(".")[0])}:
            problems.append(f"{new.name}: Node {name} has that host name. If it is this node, set gpu_node_name to it.")
    for name, node in live.items():
        ips = claimed_ips(node, "InternalIP", "ExternalIP")
        for new in wanted:
            if new.name != name:
                problems += [f"{new.name}: its address {ip} belongs to Node {name}." for ip in ips & new.ips]
            elif is_control_plane(node) and name not in existing:
                problems.append(f"{name} is a control-plane node.")
            elif ips and new.ips and ips.isdisjoint(new.ips):
                problems.append(
                    f"Node {name} already exists with address {', '.join(sorted(ips))}, "
                    f"not {', '.join(sorted(new.ips))}. See `oc get node {name} -o wide`."
                )
    return problems


def seconds_left(authorization: str | None) -> int | None:
    """Only a service account's token tells when it expires."""
    try:
        claims = json.loads(base64.urlsafe_b64decode((authorization or "").split(".")[1] + "=="))
        return int(claims["exp"] - time.time())
    except (ValueError, LookupError, TypeError):
        return None


def _identifying_objects(cluster: Cluster) -> tuple[Object, Object]:
    version, infrastructure = cluster.get(CLUSTER_VERSION, "version"), cluster.get(INFRASTRUCTURE, "cluster")
    if version is None or infrastructure is None:
        missing = "ClusterVersion" if version is None else "Infrastructure"
        raise GpuFleetError(
            f"Wrong cluster: {cluster.connection.host} has no {missing}, so is not OpenShift. {SWITCH_ADVICE}"
        )
    return version, infrastructure


def _identity(cluster: Cluster, version: Object, infrastructure: Object) -> Identity:
    api_name = urlsplit(dig(infrastructure, "status", "apiServerURL", default="")).hostname or "unknown"
    return Identity(
        cluster.connection.host, api_name.removeprefix("api."), version["spec"]["clusterID"], running_version(version)
    )


def read_identity(cluster: Cluster) -> Identity:
    return _identity(cluster, *_identifying_objects(cluster))


def check_cluster(
    cluster: Cluster, domain: str | None, cluster_id: str | None, entries: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    expected = list(expected_nodes(entries).values())
    version, infrastructure = _identifying_objects(cluster)
    found = _identity(cluster, version, infrastructure)
    providers = {host_name(entry["name"]): (entry.get("provider") or "").strip().lower() for entry in entries}
    existing = [name for name, provider in providers.items() if provider == EXISTING]
    ours = [node for node in expected if node.name not in existing]
    if problem := wrong_cluster(found, (domain or "").strip(), (cluster_id or "").strip(), ours):
        raise GpuFleetError(problem, cluster=asdict(found))
    nodes = list(cluster.items(NODE))
    absent = missing_nodes(existing, nodes)
    if problems := clashes((node for node in expected if node.name not in absent), nodes, existing):
        raise GpuFleetError("\n".join(problems), cluster=asdict(found), is_intended=True)
    upgrading = true_condition(version, "Progressing")
    warnings = [f"The cluster is upgrading: {upgrading.get('message')}. See `oc adm upgrade`."] if upgrading else []
    left = seconds_left(cluster.connection.authorization())
    if left is not None and left < USUAL_RUN_SECONDS:
        warnings.append(
            f"The token expires in {left // 60} minutes, and adding a node can take an hour. Get a new one."
        )
    names = {node.name for node in expected}
    vendors = managed_vendors(node for node in nodes if name_of(node) in names)
    platforms = {host_name(entry["name"]): entry.get("platform") or "" for entry in entries}
    obstacles, more_warnings = join_obstacles(infrastructure, nodes, ours, providers, platforms)
    return {
        "cluster": asdict(found),
        "vendors": vendors,
        "missing": absent,
        "out_for_repair": nodes_out(nodes),
        "obstacles": obstacles,
        "warnings": [*warnings, *more_warnings],
    }
