"""The operators of the stack: their resources, their operands and the labels that they write."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ...cluster.operators import AMD_OPERATOR, GPU_OPERATOR, KMM, NFD
from ...gpu.node_labels import NFD as FEATURES
from ...kube.kinds import CLUSTER_POLICY, DEVICE_CONFIG, GPU_CLUSTER, NFD_INSTANCE, NVIDIA_DRIVER, Kind, Object
from ...kube.objects import annotations_of, full_name, is_ours, labels_of, name_of, owners_of
from ...kube.ownership import gitops_owner

NFD_NOTES = "nfd.node.kubernetes.io/"
# Not those by which administrators steer the operator, such as gpu.deploy.operands and gpu.workload.config.
_NVIDIA_LABELS = (
    r"gpufleet\.openshift/driver-class|nvidia\.com/("
    r"gpu\.present|gpu\.deploy\.(?!operands).+|gpu-driver-upgrade-state|gpu-operator\..+|device-plugin\.config|"
    r"(cuda|gfd|mig|mps)\..+|mig-.+|vgpu\.(present|host-driver-.+)|gpu\.(product|count|memory|replicas|family|machine|"
    r"mode|clique|sharing-strategy|multiprocessors|(compute|slices|engines)\..+))"
)
_AMD_LABELS = (
    r"(beta\.)?amd\.com/gpu\.(firmware|family|driver-version|driver-src-version|device-id|product-name|vram|"
    r"simd-count|cu-count)(\..+)?|amd\.com/(compute|memory)-partitioning-supported|amd\.com/compute-memory-partition|"
    r"(beta\.)?kmm\.node\.kubernetes\.io/.+\.amd-gpus(\..+)?"
)


class Target(NamedTuple):
    """An object with its kind, which the items of a list do not state."""

    kind: Kind
    item: Object

    def __str__(self) -> str:
        return f"{self.kind.name} {full_name(self.item)}"

    @property
    def uid(self) -> str:
        return str(self.item["metadata"].get("uid", ""))

    @property
    def namespace(self) -> str:
        return str(self.item["metadata"].get("namespace", ""))


def is_removable(item: Object) -> bool:
    """The collection made it, and no GitOps tool has taken it over."""
    return is_ours(item) and not gitops_owner(item)


def crd_name(kind: Kind) -> str:
    return f"{kind.plural}.{kind.api_version.partition('/')[0]}"


def nfd_list(node: Object, what: str) -> list[str]:
    """NFD notes on each node which `feature-labels`, `feature-annotations` and `taints` it has written."""
    entries = filter(None, annotations_of(node).get(NFD_NOTES + what, "").split(","))
    return [entry if "/" in entry else FEATURES + entry for entry in entries]


@dataclass(frozen=True)
class Component:
    package: str
    title: str
    # In the order of their deletion.
    config_kinds: tuple[Kind, ...] = ()
    vendor: str = ""
    needs: tuple[str, ...] = ()
    label_pattern: str = ""
    # The operands that no DaemonSet runs.
    pod_pattern: str = ""
    # CRDs whose objects show that somebody uses the operator, even if no ClusterServiceVersion names them.
    other_crds: tuple[str, ...] = ()

    def writes(self, label: str) -> bool:
        return re.fullmatch(self.label_pattern, label) is not None

    def labels_on(self, node: Object) -> list[str]:
        labels = labels_of(node)
        if self.package == NFD:
            return [key for key in nfd_list(node, "feature-labels") if key in labels]
        # Only an administrator turns an operand off.
        by_hand = [key for key, value in labels.items() if ".deploy." in key and value == "false"]
        return [key for key in labels if self.writes(key) and key not in by_hand]

    def owns(self, item: Object) -> bool:
        return any(owner["kind"] == kind.name for owner in owners_of(item) for kind in self.config_kinds)

    def operands(self, daemon_sets: Iterable[Object], pods: Iterable[Object]) -> list[Object]:
        """Of one namespace's pods. Those of a DaemonSet that is gone count, since nothing tells whose it was."""
        others = {item["metadata"]["uid"] for item in daemon_sets if not self.owns(item)}
        return [
            pod
            for pod in pods
            if self.owns(pod)
            or re.fullmatch(self.pod_pattern, name_of(pod))
            or any(owner["kind"] == "DaemonSet" and owner["uid"] not in others for owner in owners_of(pod))
        ]


# Each comes before those that it needs.
COMPONENTS = (
    Component(
        GPU_OPERATOR,
        "the NVIDIA GPU Operator",
        (CLUSTER_POLICY, GPU_CLUSTER, NVIDIA_DRIVER),
        "nvidia",
        (NFD,),
        _NVIDIA_LABELS,
    ),
    Component(
        AMD_OPERATOR, "the AMD GPU Operator", (DEVICE_CONFIG,), "amd", (KMM, NFD), _AMD_LABELS, "kmm-worker-.+-amd-gpus"
    ),
    Component(KMM, "Kernel Module Management", other_crds=("modules.kmm.sigs.x-k8s.io",)),
    Component(
        NFD,
        "Node Feature Discovery",
        (NFD_INSTANCE,),
        pod_pattern="nfd-(master|gc)-.+",
        other_crds=("nodefeaturerules.nfd.openshift.io", "nodefeaturerules.nfd.k8s-sigs.io"),
    ),
)
CONFIG_KINDS = frozenset(kind.name for component in COMPONENTS for kind in component.config_kinds)
