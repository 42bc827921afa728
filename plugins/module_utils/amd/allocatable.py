"""Does an AMD node offer the GPUs it should? A Ready DeviceConfig has only been reconciled, so it is no proof."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..kube.client import Cluster
from ..kube.kinds import DEVICE_CONFIG, NODE, POD, Object
from ..kube.node_wait import NodeState, Outcome, Waiting, judging_nodes, wait_for_nodes
from ..kube.objects import dig, full_name, is_ready, labels_of, name_of, true_condition
from ..kube.pod_state import trouble_of
from ..kube.quantities import has_finished
from ..kube.waiter import Watch
from ..proof.node_gpus import offering_of


def amd_state(node: Object, wanted: int | None, configs: Sequence[Object], pods: Sequence[Object]) -> NodeState:
    name, offering = name_of(node), offering_of(node)
    selecting = [c for c in configs if dig(c, "spec", "selector", default={}).items() <= labels_of(node).items()]
    if not selecting:
        return Outcome(
            False, f"No DeviceConfig selects {name}. Compare `oc get deviceconfig -A -o yaml` with its labels."
        )
    config, error = selecting[0], true_condition(selecting[0], "Error")
    if error and error.get("reason") == "ValidationError":
        return Outcome(False, f"The AMD GPU Operator refuses DeviceConfig {full_name(config)}: {error.get('message')}")
    if wanted and offering.cards not in (None, wanted) and not offering.divided:
        return Outcome(False, f"The driver on {name} sees {offering.cards} GPUs, not {wanted}. Check gpu_node_gpus.")
    count = sum(offering.allocatable.values())
    labelled = offering.product or not dig(config, "spec", "devicePlugin", "enableNodeLabeller", default=True)
    if count >= (wanted or 1) and labelled:
        return Outcome(True, "its GPUs are allocatable", offering.as_data())
    namespace = config["metadata"]["namespace"]
    own = [pod for pod in pods if pod["spec"].get("nodeName") == name and not is_ready(pod) and not has_finished(pod)]
    if stuck := [(pod, trouble) for pod in own if (trouble := trouble_of(pod))]:
        return Waiting(f"{name_of(stuck[0][0])} is {stuck[0][1]}", f"See `oc get pods -n {namespace} -o wide`.")
    loaded = dig(config, "status", "nodeModuleStatus", name, "containerImage")
    if dig(config, "spec", "driver", "enable", default=True) and not loaded:
        return Waiting("its driver is being built or loaded", f"See `oc get builds,modules,pods -n {namespace}`.")
    return Waiting(
        f"{count} of {wanted or 'its'} GPUs are allocatable", f"Read the device plugin's log in {namespace}."
    )


def wait_until_allocatable(
    cluster: Cluster, wanted: Mapping[str, int | None], namespace: str, timeout: float
) -> dict[str, Outcome]:
    judge = judging_nodes(lambda node, configs, pods: amd_state(node, wanted[name_of(node)], configs, pods))
    watches = [Watch(NODE), Watch(DEVICE_CONFIG), Watch(POD, namespace)]
    return wait_for_nodes(cluster, "the GPUs", list(wanted), watches, judge, timeout)
