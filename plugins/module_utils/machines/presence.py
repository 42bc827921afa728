"""What the cluster knows of a machine that may or may not have joined."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ansible.module_utils.basic import missing_required_lib

from ..cluster import cordon
from ..cluster.repair_record import nodes_out
from ..errors import GpuFleetError
from ..kube.client import ApiError, Cluster
from ..kube.kinds import CLUSTER_VERSION, CSR, INFRASTRUCTURE, MACHINE_CONFIG, NODE, Object
from ..kube.objects import annotations_of, dig, is_control_plane, is_ready, name_of
from ..kube.version import numbers_of, running_version
from .join.csr_rules import CLIENT_SIGNER, read_request
from .join.obstacles import platform_of
from .owners import Owners
from .targets import read_targets

CURRENT_CONFIG = "machineconfiguration.openshift.io/currentConfig"
RELEASE = "machineconfiguration.openshift.io/release-image-version"


def _names_with_pending_csr(cluster: Cluster) -> set[str | None]:
    undecided = (csr for csr in cluster.items(CSR) if not dig(csr, "status", "conditions"))
    try:
        return {request.node for request in map(read_request, undecided) if request.signer == CLIENT_SIGNER}
    except ImportError:
        raise GpuFleetError(missing_required_lib("cryptography")) from None


def _kubelet_minor(node: Object) -> tuple[int, ...]:
    return numbers_of(dig(node, "status", "nodeInfo", "kubeletVersion", default=""))[:2]


class _Releases:
    """A node of a paused pool, or one that was off during an upgrade, is behind its cluster."""

    def __init__(self, cluster: Cluster, version: str, nodes: Sequence[Object]) -> None:
        self._cluster, self._version = cluster, version
        self._current_minors = {_kubelet_minor(node) for node in nodes if is_control_plane(node)}
        self._by_config: dict[str, str] = {"": ""}

    def _of_config(self, name: str) -> str:
        if name not in self._by_config:
            try:
                config = self._cluster.get(MACHINE_CONFIG, name)
            except ApiError as error:
                if error.status != 403:
                    raise
                config = None
            self._by_config[name] = annotations_of(config).get(RELEASE, "") if config else ""
        return self._by_config[name]

    def of(self, node: Object) -> str:
        is_behind = self._current_minors and _kubelet_minor(node) not in self._current_minors
        return self._of_config(annotations_of(node).get(CURRENT_CONFIG, "")) or ("" if is_behind else self._version)


def presence(cluster: Cluster, entries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    targets, everyone = read_targets(entries), list(cluster.items(NODE))
    nodes = {name_of(node): node for node in everyone if name_of(node) in targets}
    owners, asking = Owners.read(cluster), _names_with_pending_csr(cluster) if len(nodes) < len(targets) else set()
    cluster_version = cluster.get(CLUSTER_VERSION, "version") or {}
    identity = {
        "id": dig(cluster_version, "spec", "clusterID", default=""),
        "version": running_version(cluster_version),
    }
    releases = _Releases(cluster, identity["version"], everyone)

    def described(name: str, mac: str | None) -> dict[str, Any]:
        node = nodes.get(name)
        note = cordon.note_of(node) if node else None
        return {
            "name": name,
            "registered": node is not None,
            "ready": node is not None and is_ready(node),
            "drained_for": note.purpose if note and note.drained else "",
            "version": releases.of(node) if node else "",
            "asking": name in asking and node is None,
            "owned": owners.objection(name, mac, node),
        }

    return {
        "cluster": identity if all(identity.values()) else None,
        "platform": platform_of(cluster.get(INFRASTRUCTURE, "cluster") or {}),
        "nodes": [described(*target) for target in targets.items()],
        "out_for_repair": nodes_out(everyone),
    }
