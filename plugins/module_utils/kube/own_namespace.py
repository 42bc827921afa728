"""The namespace for the collection's test pods and backups."""

from __future__ import annotations

from .client import Cluster
from .kinds import NAMESPACE, Object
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
