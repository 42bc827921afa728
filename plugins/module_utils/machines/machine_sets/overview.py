"""The cluster's MachineSets that have GPUs, whoever made them, those at zero too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...kube.client import Cluster
from ...kube.kinds import Object
from ...kube.objects import annotations_of, dig, name_of
from ..owners import MACHINE
from .machine_api import (
    MACHINE_AUTOSCALER,
    MACHINE_SET,
    NAME_LABEL,
    NAMESPACE,
    PREFIX,
    autoscalers_of,
    cloud_error,
    machine_spec,
    machines_of,
    node_name_of,
    phase_of,
    provider_spec,
    range_of,
    replicas_of,
)
from .platforms import PLATFORMS, platform_of


def has_gpus(item: Object) -> bool:
    """Of a MachineSet or a Machine. For a type that the table lacks, the provider's annotation on the set tells."""
    spec = provider_spec(item)
    if not (platform := platform_of(spec)):
        return False
    node_labels = dig(machine_spec(item), "metadata", "labels", default={})
    is_counted = annotations_of(item).get(f"{PREFIX}GPU", "0") != "0"
    return bool(platform.hardware(spec).gpus.vendor) or is_counted or NAME_LABEL in node_labels


def with_hardware_only(machine: Object) -> Object:
    """For a file that leaves the site: the rest of a providerSpec names accounts, and may hold startup scripts."""
    fields = {"gpus", *(platform.type_field for platform in PLATFORMS.values())}
    kept = {key: value for key, value in provider_spec(machine).items() if key in fields}
    return {**machine, "spec": {**machine_spec(machine), "providerSpec": {"value": kept}}}


def _described(machine_set: Object, machines: Sequence[Object], autoscalers: Sequence[Object]) -> dict[str, Any]:
    name, spec = name_of(machine_set), provider_spec(machine_set)
    platform = platform_of(spec)
    assert platform
    hardware = platform.hardware(spec)
    return {
        "name": name,
        "instance_type": hardware.instance_type,
        "zone": platform.zone_label(spec),
        "model": hardware.gpus.model,
        "gpu_count": hardware.gpus.count,
        "replicas": replicas_of(machine_set),
        "range": next((list(range_of(item)) for item in autoscalers_of(name, autoscalers)), None),
        "machines": [
            {"name": name_of(own), "phase": phase_of(own), "node": node_name_of(own), "error": cloud_error(own)}
            for own in machines_of(name, machines)
        ],
    }


def gpu_sets(cluster: Cluster) -> dict[str, Any]:
    if not (sets := list(filter(has_gpus, cluster.items(MACHINE_SET, NAMESPACE)))):
        return {"sets": []}
    machines, autoscalers = (list(cluster.items(kind, NAMESPACE)) for kind in (MACHINE, MACHINE_AUTOSCALER))
    return {"sets": [_described(item, machines, autoscalers) for item in sets]}
