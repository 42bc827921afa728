"""Who gets the GPUs once they are there."""

from __future__ import annotations

from collections.abc import Iterator

from ...kube.log_errors import errors_in, read_lines
from ...kube.objects import dig, full_name, is_platform, name_of
from ...kube.pod_state import trouble_of
from ...stack.tenancy.audit import hosts_without_dra
from ...stack.tenancy.exposure import BY_VARIABLE, GpuHost, exposures
from .gpu_pod_rules import ABOUT_GPUS
from .rule import SUSPECTED, WARNING, Symptom, rule
from .snapshot import Snapshot

SHOWN = 5


@rule("tenancy", "Run site.yml with the tag gpu_tenancy and gpu_tenancy_mode=protect.", WARNING)
def gpu_without_request(snapshot: Snapshot) -> Iterator[Symptom]:
    hosts = hosts_without_dra(snapshot.cluster, snapshot.stack, None)
    for name in (name for name in snapshot.names if name in hosts):
        own = (
            p
            for p in snapshot.tenant_pods
            if p["spec"]["nodeName"] == name and not is_platform(p["metadata"]["namespace"])
        )
        pods = [full_name(pod) for pod in own if any(e.route in BY_VARIABLE for e in exposures(pod, hosts[name]))]
        if pods:
            yield Symptom(f"Node {name}", f"{len(pods)} pods could use GPUs unasked: {', '.join(pods[:SHOWN])}", name)


@rule("tenancy", "Run site.yml with the tag gpu_tenancy and gpu_tenancy_mode=protect, which corrects the mix.")
def guard_settings_mixed_up(snapshot: Snapshot) -> Iterator[Symptom]:
    policy, runtime = snapshot.stack.policy, snapshot.stack.runtime
    if policy and runtime.managed and not runtime.serves_requests:
        yield Symptom(f"ClusterPolicy {name_of(policy)}", runtime.problems()[-1], vendor="nvidia")


@rule("tenancy", "Have the pod request its GPU, or set NVIDIA_VISIBLE_DEVICES=void in it.", WARNING)
def guard_stops_pod(snapshot: Snapshot) -> Iterator[Symptom]:
    """The toolkit silently ignores the variable, and the pod's program then finds no GPU."""
    runtime = snapshot.stack.runtime
    for pod in (
        snapshot.tenant_pods if snapshot.stack.policy and runtime.managed and not runtime.accepts_variable else ()
    ):
        if (trouble := trouble_of(pod)) and trouble.reason == "CrashLoopBackOff":
            unguarded = exposures(pod, GpuHost(0, runtime.unguarded()))
            for found in (
                each for each in unguarded if each.route == "variable" and each.container == trouble.container
            ):
                errors = errors_in(read_lines(snapshot.log(pod, found.container)))
                if errors and not any(map(ABOUT_GPUS.search, errors)):
                    continue
                evidence = f"{trouble}; the guard ignores its variable: {found.reason}"
                yield Symptom(f"Pod {full_name(pod)}", evidence, pod["spec"]["nodeName"])


@rule(
    "allocatable",
    "Read the device plugin's log on that node. Once the cause is gone, delete these pods.",
    WARNING,
    certainty=SUSPECTED,
)
def gpu_pods_rejected(snapshot: Snapshot) -> Iterator[Symptom]:
    for pod in (pod for pod in snapshot.tenant_pods if dig(pod, "status", "reason") == "UnexpectedAdmissionError"):
        yield Symptom(f"Pod {full_name(pod)}", str(trouble_of(pod)), pod["spec"]["nodeName"])


RULES = (gpu_pods_rejected, gpu_without_request, guard_settings_mixed_up, guard_stops_pod)
