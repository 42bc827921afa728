"""Which of the operators' containers has the vendor's tool, on each node."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...kube.client import Cluster
from ...kube.kinds import CLUSTER_POLICY, DEVICE_CONFIG, GPU_CLUSTER, NVIDIA_DRIVER, POD, Object
from ...kube.objects import dig, full_name, is_terminating, name_of
from ...kube.pod_state import trouble_of
from ...kube.waiter import Pending, WaitTimeout, Watch, wait_for
from ...wording import listing

DRIVER = "nvidia-driver-ctr"
# The best first. A driver that is installed on the host has no pod; then the toolkit and the plugin mount the host.
CONTAINERS = {
    "nvidia": (DRIVER, "nvidia-container-toolkit-ctr", "nvidia-device-plugin"),
    "amd": ("metrics-exporter-container", "device-config-manager-container", "test-runner-container"),
}
# For releases whose ClusterPolicy does not name the namespace.
OLD_NVIDIA_NAMESPACES = ("nvidia-gpu-operator", "gpu-operator-resources")


@dataclass(frozen=True)
class ToolContainer:
    vendor: str
    pod: Object
    name: str

    @property
    def namespace(self) -> str:
        return str(self.pod["metadata"]["namespace"])

    @property
    def prefix(self) -> list[str]:
        """What comes before a command."""
        return ["chroot", "/host"] if self.vendor == "nvidia" and self.name != DRIVER else []

    @property
    def command_line(self) -> str:
        return " ".join(["oc exec -n", self.namespace, name_of(self.pod), "-c", self.name, "--", *self.prefix])

    @property
    def is_running(self) -> bool:
        """It need not be ready: a driver pod whose card is lost is not."""
        statuses = dig(self.pod, "status", "containerStatuses", default=())
        return any(status["name"] == self.name and "running" in (status.get("state") or {}) for status in statuses)


def operator_namespaces(cluster: Cluster) -> Iterator[tuple[str, str]]:
    """By vendor. Anyone can give a pod these names in a project of their own, so no other namespace is searched."""
    for policy in list(cluster.items(CLUSTER_POLICY)) or cluster.items(GPU_CLUSTER):
        named = dig(policy, "status", "namespace")
        yield from (("nvidia", namespace) for namespace in ([named] if named else OLD_NVIDIA_NAMESPACES))
    for driver in cluster.items(NVIDIA_DRIVER):
        if named := dig(driver, "status", "namespace"):
            yield "nvidia", named
    for config in cluster.items(DEVICE_CONFIG):
        yield "amd", config["metadata"]["namespace"]


def _containers(vendor: str, pod: Object) -> Iterator[ToolContainer]:
    for container in pod["spec"]["containers"]:
        # A DeviceConfig may be a tenant's too, but only an operand is privileged.
        is_operand = vendor == "nvidia" or dig(container, "securityContext", "privileged")
        if container["name"] in CONTAINERS[vendor] and is_operand:
            yield ToolContainer(vendor, pod, container["name"])


def _best(containers: list[ToolContainer]) -> ToolContainer:
    def rank(container: ToolContainer) -> tuple[bool, bool, bool, int]:
        is_ending = is_terminating(container.pod)
        order = CONTAINERS[container.vendor].index(container.name)
        return container.name != DRIVER, not container.is_running, is_ending, order

    return min(containers, key=rank)


def tool_containers(cluster: Cluster, nodes: Sequence[str]) -> dict[str, dict[str, ToolContainer]]:
    """By node and vendor. With no `nodes`, of all."""
    found: dict[str, dict[str, list[ToolContainer]]] = defaultdict(lambda: defaultdict(list))
    where = f"spec.nodeName={nodes[0]}" if len(nodes) == 1 else "spec.nodeName!="
    for vendor, namespace in dict.fromkeys(operator_namespaces(cluster)):
        for pod in cluster.items(POD, namespace, fieldSelector=where):
            for container in _containers(vendor, pod):
                found[pod["spec"]["nodeName"]][vendor].append(container)
    return {node: {vendor: _best(own) for vendor, own in by_vendor.items()} for node, by_vendor in found.items()}


def started_tools(cluster: Cluster, nodes: Sequence[str], seconds: float) -> dict[str, dict[str, ToolContainer]]:
    """As `tool_containers`, after a wait for AMD's: a node offers its GPUs while the exporter's image still loads."""

    def is_starting(pod: Object) -> bool:
        return bool(dig(pod, "status", "phase") == "Pending") and not trouble_of(pod)

    found = tool_containers(cluster, nodes)
    amd = filter(None, (found.get(node, {}).get("amd") for node in nodes or found))
    starting = [own for own in amd if is_starting(own.pod)]
    names = {full_name(own.pod) for own in starting}

    def judge(*lists: list[Object]) -> bool | Pending:
        left = [full_name(pod) for pods in lists for pod in pods if full_name(pod) in names and is_starting(pod)]
        return Pending(listing(left)) if left else True

    if starting:
        watches = [Watch(POD, namespace) for namespace in {own.namespace for own in starting}]
        with contextlib.suppress(WaitTimeout):
            wait_for(cluster, "the pods that have the vendor's tool", watches, judge, seconds)
    return tool_containers(cluster, nodes) if starting else found
