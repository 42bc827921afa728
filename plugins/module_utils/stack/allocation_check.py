"""Refuses a way of handing out GPUs that the cluster rules out, before any operator is installed."""

from __future__ import annotations

from collections.abc import Mapping

from ..kube.client import Cluster
from .dra import DRA, NvidiaSetup, read_allocation, require_dra_api
from .nvidia.gpu_cluster import check_cluster_allows


def check_allocations(cluster: Cluster, typed: Mapping[str, str | None]) -> None:
    """`typed` is by vendor. The operators' stages judge their own versions and settings."""
    if allocation := read_allocation(typed.get("nvidia"), "nvidia"):
        check_cluster_allows(cluster, NvidiaSetup.read(cluster), allocation)
    if read_allocation(typed.get("amd"), "amd") == DRA:
        require_dra_api(cluster)
