"""The namespace for the collection's test pods and backups."""

from __future__ import annotations

import base64

from .client import Cluster
from .kinds import NAMESPACE, SECRET, Object
from .objects import MANAGED_BY

OWN_NAMESPACE = "gpufleet"


def own_namespace(name: str = OWN_NAMESPACE) -> Object:
    metadata = {
        "labels": {**MANAGED_BY, "pod-security.kubernetes.io/enforce": "restricted"},
        # A cluster-wide default node selector could keep test pods off the GPU nodes.
        "annotations": {"openshift.io/node-selector": ""},
    }
    return NAMESPACE.new(name, metadata=metadata)


def ensure_own_namespace(cluster: Cluster, name: str = OWN_NAMESPACE) -> None:
    if cluster.get(NAMESPACE, name) is None:
        cluster.create_if_absent(NAMESPACE, own_namespace(name))


def save_backup(cluster: Cluster, name: str, key: str, content: bytes) -> None:
    """In a Secret, since what is backed up may be secret. An earlier backup of that name stays."""
    ensure_own_namespace(cluster)
    data = {key: base64.b64encode(content).decode()}
    cluster.create_if_absent(SECRET, SECRET.new(name, OWN_NAMESPACE, metadata={"labels": MANAGED_BY}, data=data))
