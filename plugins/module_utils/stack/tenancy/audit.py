"""The read-only audit: whether the leak is closed, which pods could see GPUs without a request, and GPU usage."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...errors import GpuFleetError
from ...gpu.dra import CLASS_VENDORS, DRIVERS, DraGpus, class_of
from ...gpu.node import GpuNode
from ...gpu.node_labels import is_gpu_resource, vendor_of_resource
from ...gpu.node_reader import SLICES_UNREAD, read_gpu_node, read_with_devices
from ...kube.client import Cluster
from ...kube.kinds import NAMESPACE, POD, RESOURCE_QUOTA, Kind
from ...kube.objects import full_name, is_platform, last_written
from ...kube.selectors import UNFINISHED
from . import admission
from .exposure import GpuHost, exposures
from .gpu_stack import GpuStack
from .guard_record import GuardRecord
from .operands import TOOLKIT_APP, has_setting
from .request import namespace_names
from .runtime import ACCEPT_VARIABLE, MOUNT_ROOT, NRI_KEY, VARIABLE, Runtime, entry_of
from .usage import Usage, fit

CLUSTER_QUOTA = Kind("quota.openshift.io/v1", "ClusterResourceQuota", "clusterresourcequotas", False)


def open_routes(runtime: Runtime, admission_denies: bool, taint: bool) -> list[dict[str, str]]:
    routes = {"privileged": f"A privileged container sees every GPU; one with CAP_SYS_ADMIN can set {VARIABLE}."}
    if runtime.obeys_variable and runtime.is_default:
        routes["variable"] = f"Any pod on a GPU node gets the GPUs that {VARIABLE} names, also when its image sets it."
    elif runtime.obeys_variable:
        routes["runtime-class"] = f"A pod with the runtime class nvidia gets the GPUs that {VARIABLE} names."
    if not admission_denies:
        if runtime.accepts_mounts:
            routes["volume-mount"] = f"A pod that may use hostPath can mount /dev/null under {MOUNT_ROOT}."
        if runtime.reads_annotations:
            routes["annotation"] = "A pod can name GPUs in a CDI annotation."
        if taint:
            routes["toleration"] = "A pod can tolerate the GPU taint without requesting a GPU."
    return [{"id": name, "description": description} for name, description in routes.items()]


def hosts_without_dra(cluster: Cluster, stack: GpuStack, record: GuardRecord | None) -> dict[str, GpuHost]:
    toolkits = cluster.items(POD, stack.operand_namespace, labelSelector=f"app={TOOLKIT_APP}")
    toolkit_on = {pod["spec"].get("nodeName"): pod for pod in toolkits}
    hosts = {}
    for name, vendor in stack.vendors.items():
        units, toolkit = sum(read_gpu_node(stack.nodes[name]).allocatable.values()), toolkit_on.get(name)
        if vendor != "nvidia" or (stack.policy is None and not units):
            hosts[name] = GpuHost(units, None)
        elif stack.policy is None or stack.runtime.accepts_variable:
            hosts[name] = GpuHost(units, stack.runtime)
        elif toolkit and not has_setting(
            toolkit["spec"], ACCEPT_VARIABLE, entry_of(stack.policy["spec"], ACCEPT_VARIABLE)
        ):
            hosts[name] = GpuHost(units, replace(stack.runtime, accepts_variable=True))
        else:
            times = [
                last_written(stack.policy, "spec", "toolkit", "env"),
                *([toolkit["metadata"]["creationTimestamp"]] if toolkit else []),
            ]
            hosts[name] = GpuHost(units, stack.runtime, (record and record.since) or min(times))
    return hosts


def gpu_hosts(cluster: Cluster, stack: GpuStack, record: GuardRecord | None, dra: DraGpus) -> dict[str, GpuHost]:
    hosts = hosts_without_dra(cluster, stack, record)
    return hosts | {
        name: replace(hosts.get(name, GpuHost(0, None)), units=sum(gpus.capacity.values()), dra=dra)
        for name, node in stack.nodes.items()
        if (gpus := read_with_devices(node, dra)).allocation == "dra"
    }


def _scan(
    cluster: Cluster, stack: GpuStack, hosts: Mapping[str, GpuHost], only: Collection[str]
) -> tuple[list[dict[str, Any]], Usage]:
    """One pass over the pods, a page in memory at a time."""
    usage, exposed = Usage(cluster.items(RESOURCE_QUOTA), cluster.items(CLUSTER_QUOTA), stack.dra), []
    for pod in cluster.items(POD, fieldSelector=UNFINISHED):
        usage.add(pod)
        namespace, node = pod["metadata"]["namespace"], pod["spec"].get("nodeName")
        if node in hosts and namespace not in stack.namespaces and (not only or namespace in only):
            place = {"pod": full_name(pod), "node": node, "platform": is_platform(namespace)}
            exposed += [{**place, **vars(exposure)} for exposure in exposures(pod, hosts[node])]
    usage.add_claims()
    return exposed, usage


def _free_by_node(nodes: Sequence[GpuNode], usage: Usage, resource: str, dra: DraGpus) -> dict[str, int]:
    def free(gpus: GpuNode) -> int:
        if resource in CLASS_VENDORS:
            return sum(class_of(device) == resource for device in dra.free_on(gpus.name))
        return max(0, gpus.allocatable.get(resource, 0) - usage.by_node[gpus.name][resource])

    return {gpus.name: free(gpus) for gpus in nodes if gpus.ready and gpus.schedulable}


def _as_offered(resource: str, nodes: Sequence[GpuNode]) -> str:
    """Where whole cards are had only by claims, their class takes the place of their resource."""
    offered, vendor = {name for gpus in nodes for name in gpus.allocatable}, vendor_of_resource(resource)
    is_by_claim = resource == f"{vendor}.com/gpu" and resource not in offered and DRIVERS[vendor] in offered
    return DRIVERS[vendor] if is_by_claim else resource


def audit(cluster: Cluster, params: Mapping[str, Any]) -> dict[str, Any]:
    only, shared = namespace_names(params["namespaces"]), namespace_names(params["shared_namespaces"])
    count, resource = params["wanted_count"], (params["wanted_resource"] or "").strip().lower() or "nvidia.com/gpu"
    if count is not None and count < 1:
        raise GpuFleetError(f"wanted_count is 1 or more, not {count}.")
    if not is_gpu_resource(resource) and resource not in CLASS_VENDORS:
        raise GpuFleetError(f"wanted_resource is a GPU resource such as nvidia.com/gpu, not {resource[:100]!r}.")
    if missing := [name for name in only if cluster.get(NAMESPACE, name) is None]:
        raise GpuFleetError(f"There is no namespace {', '.join(missing)}. See `oc get namespaces`.")

    stack, record = GpuStack.read(cluster), GuardRecord.read(cluster)
    hosts = gpu_hosts(cluster, stack, record, stack.dra)
    nodes = [read_with_devices(stack.nodes[name], stack.dra) for name in hosts]
    exposed, usage = _scan(cluster, stack, hosts, only)
    present = {name for name in shared if not only and cluster.get(NAMESPACE, name)}
    namespaces = [usage.describe(name, shared) for name in only or sorted(usage.namespaces() | present)]
    lagging = [name for name, host in hosts.items() if host.runtime not in (None, stack.runtime)]
    problems = stack.runtime.problems()
    problems += [f"The toolkit on {', '.join(lagging)} still runs without the guard's setting."] if lagging else []
    mode = admission.LivePolicy.read(cluster).mode
    # The toolkit's settings do nothing about these annotations.
    by_annotation = stack.runtime.nri and mode != "deny"
    problems += [f"With NRI a pod gets the GPUs that its annotation {NRI_KEY} names."] if by_annotation else []
    result = {
        "guarded": stack.runtime.is_guarded and not lagging and not by_annotation,
        "enforced": record is not None,
        "mode": record.mode if record else "",
        "cdi": stack.runtime.cdi,
        "admission": mode,
        "problems": problems,
        "open_routes": open_routes(stack.runtime, mode == "deny", record is not None and record.taint),
        "nvidia_nodes": stack.nodes_of("nvidia"),
        "exposed": exposed,
        "namespaces": namespaces,
        "warnings": [f"Node {gpus.name}: {SLICES_UNREAD}." for gpus in nodes if gpus.allocation is None],
    }
    if count is None:
        return result
    resource = _as_offered(resource, nodes)
    free = _free_by_node(nodes, usage, resource, stack.dra)
    for namespace in namespaces:
        namespace.update(fit(count, resource, namespace["free"].get(resource), free))
    whole = fit(count, resource, None, free)
    worst = min(namespaces, key=lambda namespace: (namespace["fits"], namespace["fits_one_pod"])) if only else whole
    return {**result, **{key: worst[key] for key in whole}}
