"""What a range needs of the cluster autoscaler, and how a node is kept from it."""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import GpuFleetError
from ...kube.kinds import Object
from ...kube.objects import MANAGED_BY, annotations_of, dig, is_ours, is_terminating, name_of
from ...kube.ownership import gitops_owner
from ...wording import listing
from .instance_types import Hardware
from .machine_api import CLUSTER_AUTOSCALER, MACHINE_AUTOSCALER, PREFIX, autoscalers_of, oc, range_of
from .state import MachineApiState

KEEP_NODE, KEPT_FOR_PROOF = "cluster-autoscaler.kubernetes.io/scale-down-disabled", "gpufleet.openshift/kept-for-proof"
KEEP = {KEEP_NODE: "true", KEPT_FOR_PROOF: "true"}
START = "create the ClusterAutoscaler default, since the cluster has none"
_MAXIMUM = f"{PREFIX}cluster-api-autoscaler-node-group-max-size"


def is_held(node: Object) -> bool:
    """By us. A node that an administrator keeps from the autoscaler is never released."""
    return KEPT_FOR_PROOF in annotations_of(node)


def is_safe_from_autoscaler(node: Object) -> bool:
    return annotations_of(node).get(KEEP_NODE) == "true"


def cluster_autoscaler() -> Object:
    return CLUSTER_AUTOSCALER.new("default", metadata={"labels": MANAGED_BY}, spec={"scaleDown": {"enabled": True}})


def refuse_if_foreign(autoscaler: Object, advice: str) -> None:
    if owner := gitops_owner(autoscaler) or (None if is_ours(autoscaler) else "someone else"):
        least, most = range_of(autoscaler)
        raise GpuFleetError(
            f"MachineAutoscaler {name_of(autoscaler)}, which belongs to {owner}, keeps the set at {least} to {most} "
            f"nodes. {advice}."
        )


def _other_scaled_sets(state: MachineApiState, set_name: str) -> list[str]:
    ranges = {dig(item, "spec", "scaleTargetRef", "name"): is_ours(item) for item in state.autoscalers or ()}
    return [
        name
        for name, item in sorted(state.sets.items())
        if name != set_name and not ranges.get(name, _MAXIMUM not in annotations_of(item))
    ]


def check(state: MachineApiState, set_name: str, size_range: tuple[int, int]) -> bool:
    """Refuses a range that cannot be had safely. Returns whether the ClusterAutoscaler has to be created."""
    if state.autoscalers is None:
        raise GpuFleetError("The cluster has no MachineAutoscalers. See `oc get clusteroperator cluster-autoscaler`.")
    own = autoscalers_of(set_name, state.autoscalers)
    for item in (item for item in state.autoscalers if item in own or name_of(item) == set_name):
        if is_terminating(item) or (item not in own and not own):
            problem = "is being deleted" if is_terminating(item) else "has the set's name, and scales another"
            raise GpuFleetError(f"MachineAutoscaler {name_of(item)} {problem}. See {oc('get', MACHINE_AUTOSCALER)}.")
        if item in own and range_of(item) != size_range:
            refuse_if_foreign(item, "Give the same range here, or change it there")
    if not state.cluster_autoscaler and (others := _other_scaled_sets(state, set_name)):
        raise GpuFleetError(
            f"A range needs the ClusterAutoscaler default, and the cluster has none. It is not created, because it "
            f"would also begin to resize {listing(others)}. Create it yourself, or give replicas. "
            f"See {oc('get', MACHINE_AUTOSCALER)}."
        )
    return not state.cluster_autoscaler and state.serves_cluster_autoscaler


def remarks(
    state: MachineApiState, hardware: Hardware | None, size_range: tuple[int, int], replicas: int
) -> Iterator[str]:
    """What will keep the autoscaler from doing as the range says."""
    spec = dig(state.cluster_autoscaler, "spec", default={})
    if not state.serves_cluster_autoscaler:
        yield "Nothing resizes it: the cluster has no ClusterAutoscalers. See `oc get co cluster-autoscaler`."
    if replicas > size_range[1]:
        yield f"It has {replicas} replicas, more than max_replicas. The autoscaler removes them once they are idle."
    if dig(spec, "scaleDown", "enabled") is False:
        yield "The ClusterAutoscaler has scaleDown turned off, so idle nodes stay, the one for the proof too."
    if 0 < (most := dig(spec, "resourceLimits", "maxNodesTotal", default=0)) <= len(state.nodes):
        yield f"The autoscaler adds no node: the cluster has reached the ClusterAutoscaler's maxNodesTotal of {most}."
    if hardware and hardware.gpus.vendor == "amd" and not size_range[0]:
        yield "The autoscaler may take the GPUs of an empty set for NVIDIA's and add no node. Prefer min_replicas: 1."
