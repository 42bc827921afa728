"""Does an AMD node offer the GPUs it should? A Ready DeviceConfig has only been reconciled, so it is no proof."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...gpu.dra import DraGpus
from ...gpu.node_reader import read_gpu_node
from ...kube.client import Cluster
from ...kube.kinds import DEVICE_CONFIG, NODE, POD, RESOURCE_SLICE, Object
from ...kube.node_wait import GiveUp, NodeState, Outcome, Waiting, judging_nodes, wait_for_nodes
from ...kube.objects import dig, full_name, is_ready, labels_of, name_of, true_condition
from ...kube.pod_state import trouble_of
from ...kube.quantities import has_finished
from ...kube.waiter import Watch
from ..dra import amd_serves_claims, devices_on
from .spec import (
    UPGRADE_ADVICE,
    builds_driver,
    has_plugin_switch,
    loaded_image,
    module_status,
    plugin_problem,
    runs_labeller,
    runs_upgrades,
    selected_nodes,
    version_label,
)

UNDER_WAY = ("Upgrade-Started", "Reboot-In-Progress", "Upgrade-In-Progress")
RETRY_LABEL = "operator.amd.com/gpu-driver-upgrade-state=upgrade-required"


def has_failed(module: Object) -> bool:
    return str(module.get("status")).endswith(("-Failed", "-Timed-Out"))


def _upgrade_state(node: Object, config: Object) -> NodeState | None:
    """None unless the node runs another driver version, or is being upgraded from one."""
    name, spec, module = name_of(node), config["spec"], module_status(config, node)
    version, image = spec["driver"].get("version") or "", loaded_image(config, node)
    is_outdated = bool(image and version) and not image.endswith(f"-{version}")
    look = f"See `oc get builds,pods -n {config['metadata']['namespace']}` and the operator's log."
    if not runs_upgrades(spec):
        label = labels_of(node).get(version_label(config), version)
        if version and label != version:
            return Outcome(False, f"{name} is held at the driver {label}, not {version}. {UPGRADE_ADVICE}")
        return Waiting(f"the driver {version} is being built or loaded", look) if is_outdated else None
    if has_failed(module):
        retry = f"Then retry with `oc label node {name} {RETRY_LABEL}`."
        return Outcome(False, f"The upgrade of {name} to the driver {version} is {module['status']}. {look} {retry}")
    if module.get("status") in UNDER_WAY:
        return Waiting(f"its upgrade to the driver {version} is at {module['status']}", look)
    if not is_outdated:
        return None
    modules = config["status"]["nodeModuleStatus"]
    failed = [other for other, each in modules.items() if has_failed(each)]
    limit = dig(spec, "driver", "upgradePolicy", "maxUnavailableNodes", default="25%")
    if failed and len(failed) >= (limit if isinstance(limit, int) else len(modules) * int(limit.rstrip("%")) / 100):
        return Outcome(False, f"{name} keeps its old driver, since the upgrade failed on {', '.join(failed)}.")
    return Waiting(f"it waits its turn for the driver {version}", look)


def amd_state(
    node: Object,
    wanted: int | None,
    configs: Sequence[Object],
    pods: Sequence[Object],
    has_switch: bool = True,
    slices: Sequence[Object] | None = None,
) -> NodeState:
    """`has_switch`: the operator runs the device plugin only if it is asked to. `slices` is None without DRA."""
    name, gpus = name_of(node), read_gpu_node(node, devices=devices_on(node, slices or ()))
    selecting = [config for config in configs if selected_nodes(config.get("spec") or {}, [node])]
    if not selecting:
        return Outcome(
            False, f"No DeviceConfig selects {name}. Compare `oc get deviceconfig -A -o yaml` with its labels."
        )
    # If two DeviceConfigs select a node, the operator applies one and rejects the other.
    config = min(selecting, key=lambda each: bool(true_condition(each, "Error")))
    spec, error = config.get("spec") or {}, true_condition(config, "Error")
    if error and error.get("reason") == "ValidationError":
        return Outcome(False, f"The AMD GPU Operator refuses DeviceConfig {full_name(config)}: {error.get('message')}")
    if gpus.vm_offer:
        return Outcome(True, gpus.vm_offer, gpus.summary())
    if not gpus.allocatable and slices is None and (problem := plugin_problem(full_name(config), spec, has_switch)):
        return Outcome(False, problem)
    if builds_driver(spec) and (upgrading := _upgrade_state(node, config)):
        return upgrading
    if wanted and gpus.physical_count not in (None, wanted):
        observer = "The driver" if gpus.allocatable else "NFD"
        return Outcome(
            False, f"{observer} on {name} sees {gpus.physical_count} GPUs, not {wanted}. Check gpu_node_gpus."
        )
    count, namespace = sum(gpus.allocatable.values()), config["metadata"]["namespace"]
    # The product label cannot be required: the labeller omits it for a card that reports no name.
    labelled = any("amd.com/gpu." in label for label in labels_of(node)) or not runs_labeller(spec)
    loaded = loaded_image(config, node) or not builds_driver(spec)
    enough = count >= (wanted or 1) and not gpus.shortfall
    if enough and labelled and loaded:
        return Outcome(True, "its GPUs are allocatable", gpus.summary())
    own = [pod for pod in pods if pod["spec"].get("nodeName") == name and not is_ready(pod) and not has_finished(pod)]
    if stuck := [(pod, trouble) for pod in own if (trouble := trouble_of(pod))]:
        return Waiting(f"{name_of(stuck[0][0])} is {stuck[0][1]}", f"See `oc get pods -n {namespace} -o wide`.")
    if not loaded:
        return Waiting("its driver is being built or loaded", f"See `oc get builds,modules,pods -n {namespace}`.")
    if enough:
        return Waiting("its GPUs are allocatable, but not yet labelled", f"See the node labeller's pod in {namespace}.")
    seen = gpus.shortfall or f"{count} of {wanted or 'its'} GPUs are allocatable"
    return Waiting(seen, f"Read the {'device plugin' if slices is None else 'DRA driver'}'s log in {namespace}.")


def wait_until_allocatable(
    cluster: Cluster, wanted: Mapping[str, int | None], namespace: str, timeout: float, give_up: GiveUp | None = None
) -> dict[str, Outcome]:
    has_switch = has_plugin_switch(cluster)

    def state_of(
        node: Object, configs: list[Object], pods: list[Object], slices: list[Object] | None = None
    ) -> NodeState:
        return amd_state(node, wanted[name_of(node)], configs, pods, has_switch, slices)

    judge, watches = judging_nodes(state_of), [Watch(NODE), Watch(DEVICE_CONFIG), Watch(POD, namespace)]
    watches += [Watch(RESOURCE_SLICE)] if amd_serves_claims(cluster, DraGpus.of(cluster)) else []
    return wait_for_nodes(cluster, "the GPUs", list(wanted), watches, judge, timeout, give_up)
