"""The workloads that would lose a GPU, or fail to start again, under the guard."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Callable

from ...cluster.tolerations import tolerates
from ...gpu.dra import DraGpus
from ...gpu.node_labels import vendor_of_resource
from ...gpu.pods import gpu_requests
from ...kube.client import Cluster
from ...kube.kinds import POD, Object
from ...kube.objects import containers_of, dig, full_name, is_platform
from ...kube.selectors import UNFINISHED
from .audit import gpu_hosts
from .exposure import BY_VARIABLE, GpuHost, exposures, gpus_requested, has_sys_admin, running_containers
from .gpu_stack import GpuStack
from .runtime import Runtime
from .taints import TAINTS
from .usage import Usage

SHOWN = 30
# An image's own variables cannot be read from the API, so its name is the only hint.
_GPU_IMAGE = re.compile(
    r"cuda|cudnn|gpu|nvidia|nvcr\.io|dcgm|torch|tensorflow|tensorrt|triton|rapids|\bjax\b|llm|llama|"
    r"text-(generation|embeddings)|notebook|workbench|jupyter"
)
_GPU_VARIABLES = ("NVIDIA_", "CUDA_", "NCCL_")


@dataclass(frozen=True)
class NewRules:
    """The restrictions that this run adds: toolkit settings, admission rules, node taints and quotas."""

    settings: bool = False
    new_refusal: Callable[[Object], str | None] | None = None
    taints: Collection[str] = ()
    quotas: Mapping[str, Mapping[str, int]] = field(default_factory=dict)


@dataclass
class Impact:
    """`maybe_affected` are pods that can see GPUs without a request, but show no sign of using one."""

    affected: list[dict[str, Any]] = field(default_factory=list)
    maybe_affected: list[str] = field(default_factory=list)

    def add(self, pod: Object, reason: str) -> None:
        self.affected.append({"pod": full_name(pod), "node": pod["spec"].get("nodeName", ""), "reason": reason})


def shows_gpu_use(pod: Object, container: Object, runtime: Runtime) -> bool:
    spec, names = pod["spec"], [entry["name"] for entry in container.get("env") or ()]
    if _GPU_IMAGE.search(container["image"].lower()) or any(name.startswith(_GPU_VARIABLES) for name in names):
        return True
    # If another container requests a GPU, that explains why the pod is placed on a GPU node.
    placement = str([spec.get(key) for key in ("nodeSelector", "affinity", "tolerations")])
    seeks_gpus = spec.get("runtimeClassName") in runtime.runtime_classes or re.search("nvidia|gpu|10de", placement)
    return bool(seeks_gpus) and not any(map(gpus_requested, containers_of(pod)))


def _stale_allocations(pod: Object, runtime: Runtime) -> Iterator[str]:
    """The kubelet reuses a container's allocation at a restart, and the guard rejects one made through the variable."""
    if runtime.hands_over_by_cdi or runtime.hands_over_by_mount or not runtime.serves_requests:
        return
    for container, _started in running_containers(pod):
        restarts = container.get("restartPolicy", pod["spec"].get("restartPolicy")) != "Never"
        is_obeyed = dig(container, "securityContext", "privileged") or has_sys_admin(container)
        if restarts and gpus_requested(container) and not is_obeyed:
            yield container["name"]


def _add_settings_impact(found: Impact, pod: Object, host: GpuHost, runtime: Runtime) -> None:
    containers = {container["name"]: container for container, _started in running_containers(pod)}
    for exposure in (each for each in exposures(pod, host) if each.route in BY_VARIABLE):
        if exposure.route == "variable" or shows_gpu_use(pod, containers[exposure.container], runtime):
            found.add(pod, f"container {exposure.container} would lose any GPU at its next start: {exposure.reason}")
        elif full_name(pod) not in found.maybe_affected[-1:]:
            found.maybe_affected.append(full_name(pod))
    for name in _stale_allocations(pod, runtime):
        found.add(pod, f"container {name} would get no GPU if it restarts in place; a new pod like it works")


def _vendors_asked(pod: Object, dra: DraGpus) -> dict[str, str]:
    """By each GPU resource or device class that the pod asks for."""
    by_class = {name: dra.classes[name] for name in sorted(dra.asked_by(pod))}
    return {**{name: vendor_of_resource(name) for name in gpu_requests(pod)}, **by_class}


def assess_impact(cluster: Cluster, stack: GpuStack, rules: NewRules) -> Impact:
    dra = stack.dra.readable
    found, usage, users = Impact(), Usage((), (), dra), []
    taints, quotas = rules.taints, rules.quotas
    hosts = gpu_hosts(cluster, stack, None, dra) if rules.settings else {}
    for pod in cluster.items(POD, fieldSelector=UNFINISHED) if any(vars(rules).values()) else ():
        namespace, node = pod["metadata"]["namespace"], pod["spec"].get("nodeName", "")
        if namespace in stack.namespaces:
            continue
        if node in hosts and (runtime := hosts[node].runtime) and not is_platform(namespace):
            _add_settings_impact(found, pod, hosts[node], runtime)
        if rules.new_refusal and (refusal := rules.new_refusal(pod)):
            found.add(pod, f"a new pod like it would be refused: {refusal}")
        if (node in taints or (taints and not node) or namespace in quotas) and (requested := _vendors_asked(pod, dra)):
            usage.add(pod)
            users.append((pod, requested))
            taint = TAINTS[next(iter(requested.values()))]
            meets_taint = node in taints or (not node and any(TAINTS[stack.vendors[name]] == taint for name in taints))
            if meets_taint and not tolerates(pod["spec"].get("tolerations"), taint):
                found.add(pod, f"a new pod like it would find no GPU node: it does not tolerate {taint['key']}")
    usage.add_claims()
    for pod, requested in users:
        namespace = pod["metadata"]["namespace"]
        for name, limit in quotas.get(namespace, {}).items():
            if name in requested and (used := usage.by_namespace[namespace][name]) > limit:
                over = f"its namespace uses {used} {name}, and gets {limit}"
                found.add(pod, f"a new pod like it would be over quota: {over}")
    return found


def started_since(cluster: Cluster, stack: GpuStack, time: str) -> list[str]:
    """The pods on NVIDIA nodes with a container that requests a GPU and has started since then."""
    nodes = set(stack.nodes_of("nvidia"))
    return [
        full_name(pod)
        for pod in cluster.items(POD, fieldSelector=UNFINISHED)
        if pod["spec"].get("nodeName") in nodes
        and any(gpus_requested(container) and started >= time for container, started in running_containers(pod))
    ]


def describe_affected(found: list[dict[str, Any]]) -> str:
    more = [f"... and {len(found) - SHOWN} more, in `affected`."] if len(found) > SHOWN else []
    return "\n".join([*(f"{entry['pod']}: {entry['reason']}." for entry in found[:SHOWN]), *more])
