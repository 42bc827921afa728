"""What a GPU needs in each cloud's providerSpec, and what it must not inherit there."""

from __future__ import annotations

import re
from typing import ClassVar

from ...errors import GpuFleetError
from ...kube.kinds import Object
from ...kube.objects import dig
from .instance_types import Hardware
from .request import SetRequest


class Platform:
    """The methods that return settings return them for `merge`, where None removes a field."""

    name: ClassVar[str]
    type_field: ClassVar[str]
    # A pattern that each of its instance types matches as typed, and one that has a GPU.
    type_pattern: ClassVar[str]
    type_example: ClassVar[str]
    # They buy or place the worker's kind of instance.
    not_inherited: ClassVar[tuple[str, ...]]
    # Whether a set can be moved to a zone in which there is no worker set.
    has_regional_subnets: ClassVar[bool] = True

    def spelled(self, instance_type: str) -> str:
        return instance_type

    def hardware(self, spec: Object) -> Hardware:
        attached = (spec.get("gpus") or [{}])[0]
        count = (attached.get("count") or 1) if attached else 0
        return Hardware(self.spelled(spec.get(self.type_field) or ""), attached.get("type", ""), count)

    def requested(self, request: SetRequest) -> Hardware:
        if not re.fullmatch(self.type_pattern, request.instance_type):
            raise GpuFleetError(
                f"{request.instance_type} is no instance type of {self.name}, the cluster's cloud. "
                f"Name one such as {self.type_example}."
            )
        hardware = Hardware(self.spelled(request.instance_type), request.accelerator, request.accelerator_count)
        is_n1 = hardware.instance_type.startswith("n1-")
        if hardware.accelerator and not is_n1:
            raise GpuFleetError(f"Only GCP's N1 types take an accelerator. Leave it out for {hardware.instance_type}.")
        if hardware.lacks_gpus:
            advice = "Add accelerator: {type: nvidia-tesla-t4, count: 1}." if is_n1 else "Name a type that has one."
            raise GpuFleetError(f"The instance type {hardware} has no GPU. {advice}")
        return hardware

    def hardware_settings(self, spec: Object, hardware: Hardware) -> Object:
        return {} if self.hardware(spec) == hardware else {self.type_field: hardware.instance_type}

    def removals(self, spec: Object) -> Object:
        # An empty map asks for a spot instance; an empty text asks for nothing.
        return {field: None for field in self.not_inherited if spec.get(field) not in (None, "", False)}

    def zone(self, spec: Object) -> str:
        return str(spec.get("zone") or "")

    def zone_label(self, spec: Object) -> str:
        return self.zone(spec)

    def zone_meant(self, typed: str, spec: Object) -> str:
        return typed

    def zone_settings(self, zone: str, worker_spec: Object) -> Object:
        return {"zone": zone}

    def is_confidential(self, spec: Object) -> bool:
        raise NotImplementedError

    def has_secure_boot(self, spec: Object) -> bool:
        return False


class Aws(Platform):
    name, type_field, has_regional_subnets = "AWS", "instanceType", False
    type_pattern, type_example = r"[a-z0-9-]+\.[a-z0-9-]+", "g4dn.xlarge"
    not_inherited = (
        *("spotMarketOptions", "marketType", "capacityReservationId"),
        *("placementGroupName", "placementGroupPartition", "networkInterfaceType"),
    )

    def removals(self, spec: Object) -> Object:
        is_on_host = dig(spec, "placement", "tenancy") == "host"
        return super().removals(spec) | ({"placement": {"tenancy": "dedicated", "host": None}} if is_on_host else {})

    def zone(self, spec: Object) -> str:
        return str(dig(spec, "placement", "availabilityZone", default=""))

    def zone_settings(self, zone: str, worker_spec: Object) -> Object:
        subnet = dict.fromkeys(("id", "arn", "filters")) | (worker_spec.get("subnet") or {})
        return {"placement": {"availabilityZone": zone}, "subnet": subnet}

    def is_confidential(self, spec: Object) -> bool:
        return (dig(spec, "cpuOptions", "confidentialCompute") or "Disabled") != "Disabled"


class Azure(Platform):
    name, type_field = "Azure", "vmSize"
    type_pattern, type_example = r"(standard_)?[a-z]+\d+(-\d+)?\w*", "Standard_NC4as_T4_v3"
    not_inherited = ("spotVMOptions", "capacityReservationGroupID", "availabilitySet")

    def spelled(self, instance_type: str) -> str:
        """As in Standard_NC4as_T4_v3."""
        size, *parts = instance_type.lower().removeprefix("standard_").split("_")
        size = re.sub(r"^[a-z]+", lambda family: family[0].upper(), size)
        return "_".join(["Standard", size, *(part if re.fullmatch(r"v\d", part) else part.upper() for part in parts)])

    def zone_label(self, spec: Object) -> str:
        return self.zone(spec) and f"{spec.get('location')}-{self.zone(spec)}"

    def zone_meant(self, typed: str, spec: Object) -> str:
        zone = typed.removeprefix(f"{spec.get('location')}-")
        if not re.fullmatch(r"[1-9]", zone):
            raise GpuFleetError(f"A zone of Azure's region {spec.get('location')} is a number, not {typed!r:.100}.")
        return zone

    def is_confidential(self, spec: Object) -> bool:
        return bool(dig(spec, "securityProfile", "settings", "securityType") == "ConfidentialVM")

    def has_secure_boot(self, spec: Object) -> bool:
        return bool(
            dig(spec, "securityProfile", "settings", "trustedLaunch", "uefiSettings", "secureBoot") == "Enabled"
        )


class Gcp(Platform):
    name, type_field = "GCP", "machineType"
    type_pattern, type_example = r"[a-z0-9]+(-[a-z0-9]+)+", "g2-standard-4"
    not_inherited = ("preemptible", "provisioningModel")

    def hardware_settings(self, spec: Object, hardware: Hardware) -> Object:
        # The webhook lets a set without Terminate pass, and every instance is then refused.
        settings: Object = {"onHostMaintenance": "Terminate"}
        if self.hardware(spec) != hardware:
            gpus = [{"type": hardware.accelerator, "count": hardware.accelerator_count}]
            disks = [self._fitting_disk(disk, hardware.instance_type) for disk in spec.get("disks") or ()]
            settings |= {"machineType": hardware.instance_type, "gpus": gpus if hardware.accelerator else None}
            settings |= {"disks": disks} if disks else {}
        return settings

    def _fitting_disk(self, disk: Object, machine_type: str) -> Object:
        """The newest families take only Hyperdisk, and the older ones only persistent disks."""
        kind = disk.get("type") or ""
        if machine_type.startswith(("a3-ultragpu", "a4", "g4-")) and not kind.startswith("hyperdisk"):
            return {**disk, "type": "hyperdisk-balanced"}
        lacks_hyperdisk = machine_type.startswith(("n1-", "g2-", "a2-")) and kind.startswith("hyperdisk")
        lacks_standard = machine_type.startswith(("g2-", "a3-")) and kind == "pd-standard"
        return {**disk, "type": "pd-ssd"} if lacks_hyperdisk or lacks_standard else disk

    def zone_meant(self, typed: str, spec: Object) -> str:
        if not re.fullmatch(rf"{re.escape(spec.get('region', ''))}-[a-z0-9]+", typed):
            raise GpuFleetError(f"The zone {typed!r:.100} is not in the cluster's region, {spec.get('region')}.")
        return typed

    def is_confidential(self, spec: Object) -> bool:
        return (spec.get("confidentialCompute") or "Disabled") != "Disabled"

    def has_secure_boot(self, spec: Object) -> bool:
        return bool(dig(spec, "shieldedInstanceConfig", "secureBoot") == "Enabled")


PLATFORMS = {platform.name: platform for platform in (Aws(), Azure(), Gcp())}


def platform_of(spec: Object) -> Platform | None:
    return next((platform for platform in PLATFORMS.values() if platform.type_field in spec), None)
