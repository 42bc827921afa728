"""Which OpenShift release a cluster runs."""

from __future__ import annotations

import re

from .client import Cluster
from .kinds import CLUSTER_VERSION, Object
from .objects import dig


def running_version(cluster_version: Object) -> str:
    """`status.desired` is the target during an upgrade, so the last completed release counts."""
    history = dig(cluster_version, "status", "history", default=())
    completed = (entry.get("version") for entry in history if entry.get("state") == "Completed")
    return str(next(completed, None) or dig(cluster_version, "status", "desired", "version", default=""))


def numbers_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def release_of(cluster: Cluster) -> tuple[int, ...]:
    """Empty for a cluster that is not OpenShift."""
    return numbers_of(running_version(cluster.get(CLUSTER_VERSION, "version") or {}))
