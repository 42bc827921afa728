"""A cluster's GPU nodes, with what pods have asked of each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..kube.client import Cluster
from ..kube.dra.claims import claimed_resources, claims_of
from ..kube.kinds import NODE, POD, Object
from ..kube.quantities import pod_requests
from ..kube.selectors import UNFINISHED
from .catalogue import Catalogue, words
from .dra import DraGpus, count_by_class
from .node import GpuNode
from .node_labels import is_gpu_resource
from .node_reader import read_with_devices
from .vm_hosts import is_vm_resource

# Up to this many nodes, listing pods node by node is cheaper than listing all pods.
FEW_NODES = 10
REPORTED_FIELDS = (
    *("name", "vendor", "model", "product", "system", "family", "physical_count", "memory_mib"),
    *("sharing", "replicas", "slices", "workload", "driver_version", "warnings", "ready", "schedulable"),
)


def describe(node: GpuNode, systems: Mapping[str, str]) -> dict[str, Any]:
    """The node as `gpu_cluster_info` returns it. `systems` overrides the system id by node name or by model."""
    by_model = (system for key, system in systems.items() if node.model and words(key) == words(node.model))
    system = systems.get(node.name) or next(by_model, None) or node.system
    allocatable = {**node.advertised, **node.vm_resources}
    own = {"system": system, "allocatable": allocatable, "allocation": node.allocation if allocatable else None}
    return {**{key: getattr(node, key) for key in REPORTED_FIELDS}, **own}


def _pods_on(cluster: Cluster, names: Sequence[str]) -> Iterator[Object]:
    for where in [f"spec.nodeName={name}" for name in names] if len(names) <= FEW_NODES else ["spec.nodeName!="]:
        yield from cluster.items(POD, fieldSelector=f"{where},{UNFINISHED}")


def _add_claims(node: dict[str, Any], dra: DraGpus) -> None:
    classes = node["allocatable"] if node["allocation"] == "dra" else ()
    if error := dra.dra.refusal("claims", "devices"):
        node["warnings"].append(f"which GPUs its pods' claims hold is unknown. {str(error).rstrip('.')}")
        for part in ("requested", "free"):
            node[part] |= dict.fromkeys(classes)
        return
    node["requested"] |= dra.count(dra.allocated_on(node["name"]))
    free = count_by_class(dra.free_on(node["name"]))
    node["free"] |= {name: free.get(name, 0) for name in classes}


def add_usage(cluster: Cluster, nodes: Sequence[dict[str, Any]], dra: DraGpus) -> None:
    with_claims = {node["name"] for node in nodes if node["allocation"] == "dra"}
    requested: dict[str, Counter[str]] = {node["name"]: Counter() for node in nodes}
    for pod in _pods_on(cluster, list(requested)):
        if (on_node := requested.get(pod["spec"]["nodeName"])) is not None:
            asked = {k: n for k, n in pod_requests(pod).items() if n and (is_gpu_resource(k) or is_vm_resource(k))}
            if claims_of(pod):
                with_claims.add(pod["spec"]["nodeName"])
                asked = {name: count for name, count in asked.items() if name not in claimed_resources(pod)}
            on_node.update(asked)
    for node in nodes:
        node["requested"] = {**dict.fromkeys(node["allocatable"], 0), **requested[node["name"]]}
        # A pod keeps its GPU while the device plugin restarts and the node offers none.
        node["free"] = {name: max(0, units - node["requested"][name]) for name, units in node["allocatable"].items()}
        if node["name"] in with_claims:
            _add_claims(node, dra)


def best_of(nodes: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """The first with the most cards, then the most memory per card. Unknown ranks last, and VM hosts below that."""

    def rank(node: Mapping[str, Any]) -> tuple[bool, int, int]:
        return node["workload"] == "container", node["physical_count"] or 0, node["memory_mib"] or 0

    return max(nodes, key=rank, default=None)


def unused_overrides(systems: Iterable[str], nodes: Sequence[dict[str, Any]]) -> list[str]:
    names, models = {node["name"] for node in nodes}, {node["model"] for node in nodes if node["model"]}
    return [
        f"systems: {key} is neither a GPU node's name nor one of the models ({', '.join(sorted(models))})."
        for key in (str(key).strip() for key in systems)
        if key not in names and words(key) not in map(words, models)
    ]


def gpu_nodes(cluster: Cluster, params: Mapping[str, Any], dra: DraGpus) -> Iterator[tuple[Object, dict[str, Any]]]:
    """Each Node that has a GPU, with its description."""
    catalogue = Catalogue(params["catalogue"])
    systems = {str(key).strip(): str(system).strip() for key, system in (params["systems"] or {}).items() if system}
    for node in cluster.items(NODE, labelSelector=(params["label_selector"] or "").strip() or None):
        if (gpus := read_with_devices(node, dra, catalogue)).vendor:
            yield node, describe(gpus, systems)


def report(cluster: Cluster, params: Mapping[str, Any]) -> dict[str, Any]:
    dra = DraGpus.of(cluster)
    nodes = sorted((described for _, described in gpu_nodes(cluster, params, dra)), key=lambda node: node["name"])
    add_usage(cluster, nodes, dra)
    warnings = [f"Node {node['name']}: {warning}." for node in nodes for warning in node["warnings"]]
    if not (params["label_selector"] or "").strip():
        warnings += unused_overrides(params["systems"] or {}, nodes)
    return {"nodes": nodes, "best": best_of(nodes), "warnings": warnings}
