"""The Machine API's objects, and what their raw JSON says."""

from __future__ import annotations

from collections.abc import Iterable

from ...kube.kinds import MACHINE_SET as MACHINE_SET
from ...kube.kinds import Kind, Object
from ...kube.objects import dig, labels_of, name_of, owners_of

NAMESPACE = "openshift-machine-api"
MACHINE_AUTOSCALER = Kind("autoscaling.openshift.io/v1beta1", "MachineAutoscaler", "machineautoscalers", True)
CLUSTER_AUTOSCALER = Kind("autoscaling.openshift.io/v1", "ClusterAutoscaler", "clusterautoscalers", False)

PREFIX = "machine.openshift.io/"
CLUSTER_LABEL, SET_LABEL = f"{PREFIX}cluster-api-cluster", f"{PREFIX}cluster-api-machineset"
# On our MachineSets and their Nodes: the set's name in the user's list.
NAME_LABEL = "gpufleet.openshift/machine-set"
# Older Azure providers report an instance that is still being made as a failure.
_STILL_CREATING = "asynchronous operation has not completed"


def oc(verb: str, kind: Kind, name: str = "") -> str:
    """With the API group, since Cluster API has kinds of the same names."""
    resource = f"{kind.plural}.{kind.api_version.partition('/')[0]}"
    return f"`oc {verb} {resource} -n {NAMESPACE} {name}".rstrip() + "`"


def machine_spec(item: Object) -> Object:
    """Of a Machine, or of a MachineSet's template."""
    return dict(dig(item, "spec", "template", "spec") or item.get("spec") or {})


def provider_spec(item: Object) -> Object:
    return dict(dig(machine_spec(item), "providerSpec", "value", default={}))


def replicas_of(machine_set: Object) -> int:
    return int(dig(machine_set, "spec", "replicas", default=1))


def phase_of(machine: Object) -> str:
    return str(dig(machine, "status", "phase") or "Provisioning")


def node_name_of(machine: Object) -> str:
    return str(dig(machine, "status", "nodeRef", "name", default=""))


def set_name_of(machine: Object) -> str:
    """Its owner counts before its label, which sets that were copied by hand may share."""
    names = [owner["name"] for owner in owners_of(machine) if owner["kind"] == MACHINE_SET.name]
    return str(names[0] if names else labels_of(machine).get(SET_LABEL, ""))


def machines_of(set_name: str, machines: Iterable[Object]) -> list[Object]:
    """Those that are being deleted too."""
    return sorted((machine for machine in machines if set_name_of(machine) == set_name), key=name_of)


def cloud_error(machine: Object) -> str:
    """Why the Machine has failed, or why the cloud has not made its instance so far. Otherwise empty."""
    status = machine.get("status") or {}
    if phase_of(machine) == "Failed":
        said = status.get("errorMessage") or status.get("errorReason") or "it gives no reason"
    elif node_name_of(machine):
        said = ""
    elif dig(status, "providerStatus", "vmState") == "Failed":
        said = "Azure reports that its VM has failed, and gives the reason in the resource group's activity log"
    else:
        refusals = [
            entry.get("message") or entry["reason"]
            for entry in dig(status, "providerStatus", "conditions", default=())
            if entry.get("reason") == "MachineCreationFailed" and _STILL_CREATING not in entry.get("message", "")
        ]
        said = refusals[0] if refusals and phase_of(machine) == "Provisioning" else ""
    return " ".join(said.split()).rstrip(".")


def lifecycle_hooks(machine: Object) -> list[str]:
    """Each holds up the Machine's deletion until its owner removes it."""
    hooks = dig(machine, "spec", "lifecycleHooks", default={})
    return [f"{when} hook {hook['name']} of {hook['owner']}" for when in sorted(hooks) for hook in hooks[when] or ()]


def autoscalers_of(set_name: str, autoscalers: Iterable[Object]) -> list[Object]:
    return [item for item in autoscalers if dig(item, "spec", "scaleTargetRef", "name") == set_name]


def range_of(autoscaler: Object) -> tuple[int, int]:
    return autoscaler["spec"]["minReplicas"], autoscaler["spec"]["maxReplicas"]
