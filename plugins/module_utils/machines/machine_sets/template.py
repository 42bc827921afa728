"""Derives a GPU MachineSet from a worker's, and keeps the fields that are ours up to date."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ...errors import GpuFleetError
from ...gpu.node_labels import AMD_RULE_LABELS, NVIDIA_PRESENT
from ...kube.kinds import Object
from ...kube.merging import merge
from ...kube.objects import MANAGED_BY, annotations_of, dig, is_terminating, labels_of, name_of
from .instance_types import Hardware
from .machine_api import (
    CLUSTER_LABEL,
    MACHINE_SET,
    NAME_LABEL,
    NAMESPACE,
    PREFIX,
    SET_LABEL,
    machine_spec,
    oc,
    provider_spec,
)
from .platforms import Platform

ACCELERATOR_LABEL, ARCHITECTURE = "cluster-api/accelerator", "kubernetes.io/arch"
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
ROLE_LABELS = (f"{PREFIX}cluster-api-machine-role", f"{PREFIX}cluster-api-machine-type")
NODE_ROLE = "node-role.kubernetes.io/"
# The provider writes the first three anew. The autoscaler's operator copies them to the others only once.
SIZE_ANNOTATIONS = (
    *(PREFIX + name for name in ("vCPU", "memoryMb", "GPU")),
    *(CAPACITY + name for name in ("cpu", "memory", "gpu-count", "gpu-type")),
)
# Labels, annotations and taints that say who owns the worker set, or what its nodes are for.
_NOT_INHERITED = re.compile(
    r"([\w.-]+\.)?(argoproj\.io|open-cluster-management\.io|hive\.openshift\.io|ocs\.openshift\.io|nvidia\.com|amd\.com"
    r"|cluster-autoscaler\.kubernetes\.io|gpufleet\.openshift)/.*|node-role\.kubernetes\.io/(?!worker$).*"
    r"|app\.kubernetes\.io/(instance|managed-by)|cluster-api/accelerator"
    r"|machine\.openshift\.io/(interruptible-instance|(cluster-api-)?delete-machine|exclude-node-draining)"
)


def node_settings(name: str, hardware: Hardware) -> Object:
    """What each Node of the set gets from its Machine. None removes a label."""
    gpus = hardware.gpus
    kind = f"nvidia-{gpus.model}" if gpus.model else hardware.accelerator or hardware.instance_type
    # The autoscaler takes a node with this label for unready until it offers nvidia.com/gpu, which AMD's never does.
    accelerator = None if gpus.vendor == "amd" else kind.lower()
    return {"metadata": {"labels": {NAME_LABEL: name, ACCELERATOR_LABEL: accelerator}}}


def _pictured_labels(machine_set: Object) -> dict[str, str]:
    pairs = annotations_of(machine_set).get(f"{CAPACITY}labels", "").split(",")
    return dict(pair.split("=", 1) for pair in pairs if "=" in pair)


def _from_zero_annotations(machine_set: Object, platform: Platform) -> Object:
    """With no node to look at, the autoscaler knows only these labels, and adds none for a pod that selects others."""
    spec, present = provider_spec(machine_set), _pictured_labels(machine_set)
    hardware = platform.hardware(spec)
    vendor = hardware.gpus.vendor
    labels = {
        ARCHITECTURE: present.get(ARCHITECTURE) or hardware.architecture,
        "node.kubernetes.io/instance-type": spec[platform.type_field],
        "topology.kubernetes.io/zone": platform.zone_label(spec) or None,
        f"{NODE_ROLE}worker": "",
        NVIDIA_PRESENT: "true" if vendor == "nvidia" else None,
        # The one AMD instance type that is known, Azure's, has virtual functions.
        AMD_RULE_LABELS[1]: "true" if vendor == "amd" else None,
    }
    wanted = merge(present, labels)
    # The provider writes the same labels back in another order.
    listed = {} if wanted == present else {f"{CAPACITY}labels": ",".join(map("=".join, sorted(wanted.items())))}
    return listed | ({f"{CAPACITY}gpu-type": "amd.com/gpu"} if vendor == "amd" else {})


def with_expected_taint(machine_set: Object, hardware: Hardware, is_expected: bool | None) -> Object:
    """Only the autoscaler is told. The guard taints the template, once the operands tolerate that."""
    if is_expected is None:
        return machine_set
    taint = f"{hardware.gpus.vendor or 'nvidia'}.com/gpu=present:NoSchedule"
    listed = annotations_of(machine_set).get(f"{CAPACITY}taints", "").split(",")
    taints = {*listed, taint} - {"", "" if is_expected else taint}
    return dict(
        merge(machine_set, {"metadata": {"annotations": {f"{CAPACITY}taints": ",".join(sorted(taints)) or None}}})
    )


def _architecture(machine_set: Object, platform: Platform) -> str:
    return _pictured_labels(machine_set).get(ARCHITECTURE) or platform.hardware(provider_spec(machine_set)).architecture


def _template_labels(machine_set: Object) -> dict[str, str]:
    return dict(dig(machine_set, "spec", "template", "metadata", "labels", default={}))


def _taints(machine_set: Object) -> list[Object]:
    return list(machine_spec(machine_set).get("taints") or ())


def _inherited(marks: Mapping[str, str] | None) -> dict[str, str]:
    return {key: value for key, value in (marks or {}).items() if not _NOT_INHERITED.fullmatch(key)}


def _in_template(**spec: object) -> Object:
    return {"spec": {"template": {"spec": spec}}}


def _is_installers(machine_set: Object) -> bool:
    return name_of(machine_set).startswith(f"{_template_labels(machine_set).get(CLUSTER_LABEL)}-worker-")


def _is_running(machine_set: Object) -> bool:
    return bool(dig(machine_set, "status", "readyReplicas"))


class Workers:
    """The cluster's MachineSets from which a GPU set can be derived."""

    def __init__(self, platform: Platform, machine_sets: Sequence[Object]) -> None:
        self._platform = platform
        self._sets = [
            item
            for item in machine_sets
            if platform.type_field in provider_spec(item)
            and NAME_LABEL not in labels_of(item)
            and _template_labels(item).get(f"{PREFIX}os-id", "").lower() != "windows"
            and not is_terminating(item)
        ]

    def _common_taints(self, machine_set: Object) -> list[Object]:
        """A taint on every worker is the cluster's own, such as a network plugin's until it has started."""
        shared = [taint for taint in _taints(machine_set) if all(taint in _taints(other) for other in self._sets)]
        return [taint for taint in shared if not _NOT_INHERITED.fullmatch(taint["key"])]

    def _is_special(self, machine_set: Object) -> bool:
        """Whether its nodes are set aside, as infra, edge and storage nodes are."""
        labels = dig(machine_spec(machine_set), "metadata", "labels", default={})
        return (
            _template_labels(machine_set).get(ROLE_LABELS[0], "worker") != "worker"
            or any(label.startswith(NODE_ROLE) and label != f"{NODE_ROLE}worker" for label in labels)
            or _taints(machine_set) != self._common_taints(machine_set)
        )

    def _rank(self, machine_set: Object) -> tuple[object, ...]:
        """A site's own pool has labels and cloud rights for its own work, and a pool that is not in use goes stale."""
        spec = provider_spec(machine_set)
        is_default = _is_installers(machine_set) and any(map(_is_running, filter(_is_installers, self._sets)))
        pool = not is_default, not _is_running(machine_set), not _is_installers(machine_set)
        is_unusual = self._platform.has_secure_boot(spec) or not self._platform.hardware(spec).lacks_gpus
        return self._is_special(machine_set), is_unusual, *pool, name_of(machine_set)

    def source(self, hardware: Hardware, typed_zone: str) -> tuple[Object, str]:
        """The best set to derive from, and the zone of the new one."""
        platform, see = self._platform, f"See {oc('get', MACHINE_SET)}."
        usable = [item for item in self._sets if not platform.is_confidential(provider_spec(item))]
        if not usable:
            but = ", other than confidential VMs, whose settings no GPU type takes" if self._sets else ""
            raise GpuFleetError(f"The cluster has no MachineSet of Linux workers to derive from{but}. {see}")
        usable = [item for item in usable if _architecture(item, platform) == hardware.architecture]
        if not usable:
            raise GpuFleetError(f"{hardware} is {hardware.architecture}, and no worker set has such an image. {see}")
        usable.sort(key=self._rank)
        zones = [platform.zone(provider_spec(item)) for item in usable]
        zone = platform.zone_meant(typed_zone, provider_spec(usable[0])) if typed_zone else zones[0]
        if zone in zones:
            return usable[zones.index(zone)], zone
        if not platform.has_regional_subnets:
            raise GpuFleetError(
                f"No {hardware.architecture} worker set is in the zone {zone}, so its subnet is unknown. Name one of "
                f"{', '.join(sorted(set(zones)))}, or create a worker set there, with 0 replicas. {see}"
            )
        return usable[0], zone

    def derive(self, object_name: str, name: str, hardware: Hardware, typed_zone: str) -> tuple[Object, str]:
        """A new set with no replicas, and the name of its source."""
        source, zone = self.source(hardware, typed_zone)
        old, template, labels = provider_spec(source), source["spec"]["template"], _template_labels(source)
        selected = {CLUSTER_LABEL: labels.get(CLUSTER_LABEL, ""), SET_LABEL: object_name}
        roles = dict.fromkeys(ROLE_LABELS, "worker")
        moved = self._platform.zone_settings(zone, old) if zone != self._platform.zone(old) else {}
        machine = {key: value for key, value in template["spec"].items() if key in ("lifecycleHooks", "metadata")}
        for part in ("labels", "annotations"):
            kept = {} if self._is_special(source) else _inherited(dig(machine, "metadata", part))
            machine["metadata"] = merge({**(machine.get("metadata") or {}), part: kept or None}, {})
        machine |= {"providerSpec": {"value": merge(old, self._platform.removals(old) | moved)}}
        machine |= {"taints": taints} if (taints := self._common_taints(source)) else {}
        metadata = {"labels": _inherited(labels) | roles | selected}
        metadata |= {"annotations": kept} if (kept := _inherited(dig(template, "metadata", "annotations"))) else {}
        spec = {key: value for key, value in source["spec"].items() if key in ("deletePolicy", "minReadySeconds")}
        spec |= {"replicas": 0, "selector": {"matchLabels": selected}}
        spec["template"] = {"metadata": metadata, "spec": machine}
        # Any other label may make the source's owner, such as Hive, claim the copy.
        own = {key: value for key, value in (roles | selected).items() if key in labels_of(source)}
        item = MACHINE_SET.new(object_name, NAMESPACE, metadata={"labels": own | MANAGED_BY}, spec=spec)
        return self._with_gpus(item, name, hardware), name_of(source)

    def updated(self, machine_set: Object, name: str, hardware: Hardware, typed_zone: str) -> Object:
        """One of our sets with this hardware and zone. What others have edited in it stays."""
        platform, spec = self._platform, provider_spec(machine_set)
        if _architecture(machine_set, platform) != hardware.architecture:
            raise GpuFleetError(f"{hardware} needs an {hardware.architecture} image. Give it a set of another name.")
        moved = _in_template(providerSpec={"value": self.zone_settings(spec, hardware, typed_zone)})
        return self._with_gpus(merge(machine_set, moved), name, hardware)

    def zone_settings(self, spec: Object, hardware: Hardware, typed_zone: str) -> Object:
        """What moves a providerSpec to that zone. Empty if it is there, or no zone is given."""
        if not typed_zone or self._platform.zone_meant(typed_zone, spec) == self._platform.zone(spec):
            return {}
        source, zone = self.source(hardware, typed_zone)
        return self._platform.zone_settings(zone, provider_spec(source))

    def _with_gpus(self, machine_set: Object, name: str, hardware: Hardware) -> Object:
        platform, spec = self._platform, provider_spec(machine_set)
        settings = platform.hardware_settings(spec, hardware)
        outdated = dict.fromkeys(SIZE_ANNOTATIONS if platform.hardware(spec) != hardware else ())
        item = merge(machine_set, _in_template(providerSpec={"value": settings}, **node_settings(name, hardware)))
        former = platform.hardware(spec).gpus.vendor
        if former and hardware.gpus.vendor not in (former, None):
            # One vendor's operands do not tolerate the other's taint.
            taints = [taint for taint in _taints(item) if taint["key"] != f"{former}.com/gpu"]
            item = merge(item, _in_template(taints=taints or None))
        annotations = outdated | _from_zero_annotations(item, platform)
        return dict(merge(item, {"metadata": {"labels": {NAME_LABEL: name}, "annotations": annotations}}))
