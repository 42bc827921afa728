"""Waiting until the GPU Operator's pods run with a setting. The policy's own state may be from before the edit."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...gpu.node_reader import read_gpu_node
from ...kube.client import Cluster
from ...kube.kinds import DAEMON_SET, NODE, POD, Object
from ...kube.objects import dig, full_name, is_ready, is_terminating, labels_of, name_of, owners_of, true_condition
from ...kube.pod_state import trouble_of
from ...kube.waiter import Pending, Watch, wait_for
from ..dra import runs_device_plugin
from .gpu_stack import GpuStack
from .runtime import GUARD_VALUES, EnvStep, Setting, last_entry
from .taints import blocked_daemon_sets

TOOLKIT_APP = "nvidia-container-toolkit-daemonset"
APPS = {"toolkit": TOOLKIT_APP, "devicePlugin": "nvidia-device-plugin-daemonset"}


def has_setting(pod_spec: Object, setting: Setting, entry: Object | None) -> bool:
    found = (last_entry(container.get("env"), setting.name) for container in pod_spec["containers"])
    return entry is not None and any(seen and seen.get("value") == entry.get("value") for seen in found)


def wait_for_setting(
    cluster: Cluster, stack: GpuStack, step: EnvStep, earlier: Object | None, names: Collection[str], timeout: float
) -> str:
    """Waits until the nodes run with the step's entry or, if it is None, without an old one. Returns since when."""
    (setting, entry), app = step, APPS[step[0].section]
    has_plugin = stack.policy is not None and runs_device_plugin(stack.policy["spec"])
    if stack.policy is None or (setting.section == "devicePlugin" and not has_plugin):
        return ""
    outdated = [earlier, *map(setting.entry, GUARD_VALUES[setting])]

    def has_arrived(pod: Object) -> bool:
        if entry:
            return has_setting(pod["spec"], setting, entry)
        return not any(has_setting(pod["spec"], setting, old) for old in outdated)

    def judge(nodes: list[Object], pods: list[Object]) -> list[str] | Pending:
        pod_on = {pod["spec"].get("nodeName"): pod for pod in pods if not is_terminating(pod)}
        times = []
        for node in (node for node in nodes if name_of(node) in names and is_ready(node)):
            pod = pod_on.get(name_of(node))
            if pod is None or not has_arrived(pod):
                return Pending(f"the pod of {app} on {name_of(node)} is yet to be replaced")
            if not is_ready(pod):
                return Pending(f"{full_name(pod)} is {trouble_of(pod) or 'starting'}")
            if has_plugin and not read_gpu_node(node).allocatable:
                return Pending(f"{name_of(node)} does not offer its GPUs again yet")
            times.append(dig(true_condition(pod, "Ready"), "lastTransitionTime", default=""))
        return times

    watches = [Watch(NODE), Watch(POD, stack.operand_namespace, f"app={app}")]
    return max(wait_for(cluster, f"the setting {setting.name}", watches, judge, timeout), default="")


def wait_for_tolerations(cluster: Cluster, stack: GpuStack, names: Sequence[str], timeout: float) -> None:
    def judge(daemon_sets: list[Object]) -> bool | Pending:
        operands = [item for item in daemon_sets if is_operand(item, stack)]
        lacking = [full_name(item) for item in blocked_daemon_sets(operands, stack, names)]
        return Pending(f"{', '.join(lacking)} would not tolerate the taint") if lacking else True

    wait_for(cluster, "the operands' tolerations", [Watch(DAEMON_SET)], judge, timeout)


def is_operand(daemon_set: Object, stack: GpuStack) -> bool:
    """Other DaemonSets may share an operator's namespace, and no operator adds a toleration to those."""
    named = labels_of(daemon_set["spec"]["template"]).get("app", "").startswith(("nvidia-", "gpu-feature-discovery"))
    owners = {owner["kind"] for owner in owners_of(daemon_set)}
    in_stack = daemon_set["metadata"]["namespace"] in stack.namespaces
    return in_stack and (
        named or bool(owners & {"ClusterPolicy", "GPUCluster", "NVIDIADriver", "DeviceConfig", "Module"})
    )
