"""Measures the values that recipes constrain. None means not measured."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...cluster.operators import OPERATOR_OF_VENDOR, gpu_operators, original_csvs
from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...gpu.dra import DraGpus
from ...gpu.node import GpuNode
from ...kube.client import Cluster
from ...kube.kinds import CLUSTER_VERSION, Object
from ...kube.objects import dig, labels_of, true_condition
from ...kube.version import running_version
from ..dra import gpus_of
from ..olm.catalog import choose_offer, read_manifests
from ..olm.options import MARKETPLACE, operator_version
from .accelerators import accelerator_of
from .recipe import ARCHITECTURE, ARCHITECTURES, MEMORY, OPERATOR_CONSTRAINTS


def _on_offer(cluster: Cluster, package: str, options: Mapping[str, Any]) -> str | None:
    source, channel = ((options.get(key) or "").strip() or None for key in ("source", "channel"))
    try:
        manifests = read_manifests(cluster, package, MARKETPLACE)
        return choose_offer(package, manifests, source, channel, operator_version(options.get("version"))).version
    except GpuFleetError:
        return None  # the operator's own stage says why


def cluster_facts(cluster: Cluster, sources: Mapping[str, Mapping[str, Any]]) -> dict[str, object]:
    """`sources`: for each vendor to measure, where its operator would come from if it is not installed."""
    version, stack = cluster.get(CLUSTER_VERSION, "version") or {}, gpu_operators(original_csvs(cluster))
    facts: dict[str, object] = dict.fromkeys(OPERATOR_CONSTRAINTS.values())
    for vendor, options in sources.items():
        package = OPERATOR_OF_VENDOR[vendor]
        install = stack.get(package)
        facts[OPERATOR_CONSTRAINTS[vendor]] = install.version if install else _on_offer(cluster, package, options)
    # A release for one architecture admits no node of another.
    payload = re.search(r'architecture="(\w+)"', dig(true_condition(version, "ReleaseAccepted"), "message", default=""))
    return {
        **facts,
        "openshift": running_version(version) or None,
        "kubernetes": cluster.request("GET", "/version").get("gitVersion"),
        ARCHITECTURE: ARCHITECTURES.get(payload[1]) if payload else None,
    }


def node_facts(node: Object | None, catalogue: Catalogue, dra: DraGpus | None = None) -> dict[str, object]:
    gpus = gpus_of(node, dra, catalogue) if node else GpuNode("")
    return {
        "accelerator": accelerator_of(gpus.card) if gpus.card else None,
        "card": gpus.card,
        "driver": gpus.driver_version,
        "gpu_count": gpus.physical_count,
        # Not `gpus.memory_mib` alone: that falls back on the catalogue, which is no measurement.
        MEMORY: gpus.memory_mib if node and _reports_memory(node, gpus) else None,
        ARCHITECTURE: dig(node, "status", "nodeInfo", "architecture") or None,
    }


def _reports_memory(node: Object, gpus: GpuNode) -> bool:
    is_of_whole_card = gpus.sharing not in ("mig", "partition", None) and gpus.workload == "container"
    is_labelled = bool(labels_of(node).keys() & {"nvidia.com/gpu.memory", "amd.com/gpu.vram"})
    return is_of_whole_card and (is_labelled or gpus.allocation == "dra")
