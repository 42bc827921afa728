"""The GPU operators and nodes of a cluster, as the audit, the guard and the diagnosis read them."""

from __future__ import annotations

from dataclasses import dataclass

from ...cluster.operators import GPU_OPERATOR, USUAL_NAMESPACES, Install, gpu_operators, original_csvs
from ...gpu.dra import DraGpus
from ...gpu.node import GpuNode
from ...gpu.node_reader import managed_vendors, read_gpu_node
from ...kube.client import Cluster
from ...kube.crds import served_versions
from ...kube.custom_resources import oldest
from ...kube.kinds import CLUSTER_POLICY, CRD, NODE, Object
from ...kube.merging import spec_schema
from ...kube.objects import dig, labels_of, name_of
from ...kube.version import numbers_of
from ..dra import as_policy, gpus_of, read_gpu_cluster
from .runtime import Runtime

FIRST_WITH_CDI_BY_DEFAULT = (25, 10)
# Where GPU Operator 1.8 and earlier put their operands.
OLD_OPERAND_NAMESPACE = "gpu-operator-resources"


def serves_vms(node: Object) -> bool:
    return labels_of(node).get("nvidia.com/gpu.workload.config", "").startswith("vm-")


def cdi_by_default(cluster: Cluster, operator_version: str | None) -> bool:
    if operator_version:
        return numbers_of(operator_version) >= FIRST_WITH_CDI_BY_DEFAULT
    crd = cluster.get(CRD, "clusterpolicies.nvidia.com")
    version = served_versions(crd).get("v1") if crd else None
    return dig(version and spec_schema(version), "properties", "cdi", "properties", "enabled", "default") is True


@dataclass(frozen=True)
class GpuStack:
    policy: Object | None
    runtime: Runtime
    cdi_by_default: bool
    nodes: dict[str, Object]
    vendors: dict[str, str]  # of the nodes that have a GPU
    operand_namespace: str
    namespaces: frozenset[str]
    operators: dict[str, Install]
    csvs: list[Object]  # of every operator, without OLM's copies
    gpu_cluster: Object | None
    dra: DraGpus

    @classmethod
    def read(cls, cluster: Cluster) -> GpuStack:
        csvs = original_csvs(cluster)
        operators, policy = gpu_operators(csvs), oldest(cluster.items(CLUSTER_POLICY))
        nodes = {name_of(node): node for node in cluster.items(NODE)}
        nvidia = operators.get(GPU_OPERATOR)
        says_cdi = nvidia is None and dig(policy, "spec", "cdi", "enabled") is True
        usual_cdi = policy is not None and (says_cdi or cdi_by_default(cluster, nvidia.version if nvidia else None))
        found = {package: install.namespace for package, install in operators.items()}
        namespaces = {**USUAL_NAMESPACES, **found}
        gpu_cluster = read_gpu_cluster(cluster, policy)
        operands = dig(policy or gpu_cluster, "status", "namespace") or namespaces[GPU_OPERATOR]
        old = [OLD_OPERAND_NAMESPACE] if nvidia and numbers_of(nvidia.version) < (1, 9) else []
        return cls(
            policy,
            Runtime.of_gpu_cluster() if gpu_cluster else Runtime.read(policy, usual_cdi),
            usual_cdi,
            nodes,
            managed_vendors(nodes.values()),
            operands,
            frozenset({operands, *namespaces.values(), *old}),
            operators,
            csvs,
            gpu_cluster,
            DraGpus.of(cluster),
        )

    @property
    def driver_policy(self) -> Object | None:
        """The ClusterPolicy, or the GPUCluster in that form."""
        return self.policy or as_policy(self.gpu_cluster)

    def gpus(self, name: str) -> GpuNode:
        return gpus_of(self.nodes[name], self.dra)

    def nodes_of(self, vendor: str) -> list[str]:
        return sorted(name for name, own in self.vendors.items() if own == vendor)

    def working(self, vendor: str) -> list[str]:
        """The vendor's nodes that offer GPUs."""
        return [name for name in self.nodes_of(vendor) if self.gpus(name).allocatable]

    @property
    def resources(self) -> list[str]:
        """The GPU resources that device plugins offer."""
        return sorted({name for node in self.vendors for name in read_gpu_node(self.nodes[node]).allocatable})
