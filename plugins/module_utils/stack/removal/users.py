"""Who uses the GPUs, and who chooses nodes by the stack's labels."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ...gpu.dra import DraGpus
from ...gpu.pods import uses_gpu
from ...kube.kinds import DAEMON_SET, POD, Object
from ...kube.objects import dig, is_ours, is_platform, labels_of, owners_of
from ...kube.own_namespace import OWN_NAMESPACE
from ...kube.quantities import pod_requests
from ...kube.selectors import node_selector_terms
from ..agents.manifests import KIND_LABEL
from ..tenancy.exposure import GpuHost, exposures, running_containers
from ..tenancy.gpu_stack import GpuStack, serves_vms
from ..tenancy.impact import shows_gpu_use
from .components import COMPONENTS, Target
from .snapshot import Snapshot


def is_agent(item: Object) -> bool:
    return is_ours(item) and KIND_LABEL in labels_of(item)


def is_test_pod(pod: Object) -> bool:
    return is_ours(pod) and pod["metadata"]["namespace"] == OWN_NAMESPACE and not owners_of(pod)


def _is_the_stacks(item: Object) -> bool:
    return is_agent(item) or is_test_pod(item) or any(component.owns(item) for component in COMPONENTS)


def _takes_gpu_unasked(pod: Object, stack: GpuStack) -> bool:
    """Where the guard is off. A container that merely could see a GPU counts only if it shows a sign of using one."""
    containers = {container["name"]: container for container, _started in running_containers(pod)}
    return any(
        each.route != "privileged"
        and (each.route != "image" or shows_gpu_use(pod, containers[each.container], stack.runtime))
        for each in exposures(pod, GpuHost(0, stack.runtime))
    )


def _wants_gpu(pod: Object, dra: DraGpus) -> bool:
    return uses_gpu(pod, dra) or (not pod["spec"].get("nodeName") and bool(dra.asked_by(pod)))


def _uses_gpu(pod: Object, stack: GpuStack) -> bool:
    node, namespace = pod["spec"].get("nodeName"), pod["metadata"]["namespace"]
    if _wants_gpu(pod, stack.dra):
        return True
    if node not in stack.vendors:
        return False
    # A VM requests its card under a name of the site's choosing.
    if serves_vms(stack.nodes[node]) and any(name.startswith("nvidia.com/") for name in pod_requests(pod)):
        return True
    if namespace in stack.namespaces or is_platform(namespace):
        return False
    has_toolkit = stack.vendors[node] == "nvidia" and stack.policy is not None
    return has_toolkit and _takes_gpu_unasked(pod, stack)


def gpu_pods(snapshot: Snapshot) -> list[Object]:
    """Also those that wait for a node."""
    return [pod for pod in snapshot.pods if not _is_the_stacks(pod) and _uses_gpu(pod, snapshot.stack)]


def _required_labels(pod_spec: Object) -> set[str]:
    required = dig(pod_spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", default={})
    rules = (rule for term in node_selector_terms(required) for rule in term.requirements)
    positive = (rule.key for rule in rules if rule.operator not in ("NotIn", "DoesNotExist"))
    return {*(pod_spec.get("nodeSelector") or ()), *positive}


def workloads_selecting_by(snapshot: Snapshot, labels: Collection[str]) -> Iterator[Target]:
    """Those that would find no node without these labels. A pod that requests a GPU will find none anyway."""
    for target in snapshot.all(DAEMON_SET):
        spec = target.item["spec"]["template"]["spec"]
        if not _is_the_stacks(target.item) and not _required_labels(spec).isdisjoint(labels):
            yield target
    for pod in snapshot.pods:
        is_judged = _is_the_stacks(pod) or any(owner["kind"] == DAEMON_SET.name for owner in owners_of(pod))
        needs_label = not is_judged and not _required_labels(pod["spec"]).isdisjoint(labels)
        if needs_label and not _wants_gpu(pod, snapshot.stack.dra):
            yield Target(POD, pod)
