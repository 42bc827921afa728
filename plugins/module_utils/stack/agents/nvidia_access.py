"""How an agent gets NVML and every GPU of its node: the way that the GPU Operator's own operands do."""

from __future__ import annotations

from dataclasses import dataclass

from ...cluster.operators import GPU_OPERATOR
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import RUNTIME_CLASS
from ...kube.version import numbers_of
from ..tenancy.gpu_stack import GpuStack
from ..tenancy.runtime import Setting, entry_of, own_runtime_class

NRI_NAMESPACES = Setting("toolkit", "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES")
FIRST_WITH_NRI_NAMESPACES = (26, 7)


@dataclass(frozen=True)
class NvidiaAccess:
    """If neither is set, the toolkit handles every container, and obeys the variable in a privileged one."""

    runtime_class: str | None = None
    by_nri: bool = False
    warning: str = ""


def _check_nri_namespace(stack: GpuStack, namespace: str) -> None:
    """In any other namespace the toolkit silently ignores the annotation."""
    operator = stack.operators.get(GPU_OPERATOR)
    has_list = operator is None or numbers_of(operator.version) >= FIRST_WITH_NRI_NAMESPACES
    listed = (entry_of((stack.policy or {})["spec"], NRI_NAMESPACES) or {}).get("value", "") if has_list else ""
    if namespace not in (stack.operand_namespace, *(name.strip() for name in listed.split(","))):
        other_way = f", or add {namespace} to {NRI_NAMESPACES.name} in the ClusterPolicy's toolkit.env"
        raise GpuFleetError(
            f"The ClusterPolicy has cdi.nriPluginEnabled, so no pod in {namespace} gets NVIDIA's management libraries. "
            f"Run the agent in the namespace {stack.operand_namespace}{other_way if has_list else ''}."
        )


def nvidia_access(cluster: Cluster, namespace: str) -> NvidiaAccess:
    stack = GpuStack.read(cluster)
    name = own_runtime_class(stack.policy)
    if stack.gpu_cluster:
        raise GpuFleetError(
            "A GPUCluster installs no container toolkit, so an agent gets NVIDIA's management libraries only by a "
            "claim with admin access. Take nvidia out of management_libraries, and add such a claim in the overrides."
        )
    if not stack.runtime.managed:
        warning = (
            "No ClusterPolicy installs NVIDIA's container toolkit, so it is unknown whether the agent gets NVML. "
            "Run this again once one does."
        )
        return NvidiaAccess(name if cluster.get(RUNTIME_CLASS, name) else None, warning=warning)
    if stack.runtime.nri:
        _check_nri_namespace(stack, namespace)
        return NvidiaAccess(by_nri=True)
    # With CDI off the RuntimeClass exists too, but CRI-O has no such handler.
    return NvidiaAccess(None if stack.runtime.is_default else name)
