"""What the Machine API's webhook refuses, and what each cloud answers when it is asked for an instance."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from lab.api import Object
from lab.clouds import GCP_ACCELERATORS, cloud_of

_UNKNOWN_TYPE = {
    "AWS": "error launching instance: The following supplied instance types do not exist: [{type}]",
    "Azure": "failed to obtain instance type information for VMSize '{type}' from Azure: resource not found",
    "GCP": "error launching instance: googleapi: Error 400: Machine type with name '{type}' does not exist, invalid",
}
_NOT_IN_ZONE = {
    "AWS": "error launching instance: Your requested instance type ({type}) is not supported in your requested "
    "Availability Zone ({zone}).",
    "Azure": "failure sending request: SkuNotAvailable: The requested size {type} is not available in zone {zone}.",
    "GCP": "MachineType {type} is not available in the zone {zone}.",
}
_QUOTA = {
    "AWS": "error launching instance: You have requested more vCPU capacity than your current vCPU limit of 0 allows "
    "for the instance bucket that the specified instance type belongs to.",
    "Azure": "failure sending request: OperationNotAllowed: Operation could not be completed as it results in "
    "exceeding approved Cores quota. Current Limit: 0",
    "GCP": "Quota exceeded. Metric: NVIDIA_T4_GPUS. Usage: 0. Limit: 0.",
}
_CAPACITY = {
    "AWS": "error creating EC2 instance: InsufficientInstanceCapacity: We currently do not have sufficient {type} "
    "capacity in the Availability Zone you requested ({zone}).\n\tstatus code: 500",
    "Azure": "failed to create VM: ZonalAllocationFailed: We do not have sufficient capacity for {type} in this zone.",
    "GCP": "googleapi: Error 503: ZONE_RESOURCE_POOL_EXHAUSTED: The zone '{zone}' does not have enough resources.",
}


@dataclass(frozen=True)
class LaunchError:
    message: str
    # A 4xx answer fails the Machine. After any other it stays in Provisioning and is tried again.
    is_final: bool = True


def launch_error(spec: Object, faults: Collection[str]) -> LaunchError | None:
    cloud = cloud_of(spec)
    instance, zone = cloud.type_of(spec), cloud.zone_of(spec)

    def said(messages: dict[str, str], is_final: bool = True) -> LaunchError:
        return LaunchError(messages[cloud.platform].format(type=spec[cloud.type_field], zone=zone), is_final)

    if instance is None:
        return said(_UNKNOWN_TYPE)
    if zone and zone not in cloud.zones[: -1 if instance.is_rare else None]:
        return said(_NOT_IN_ZONE)
    if message := next(_mismatches(spec, zone, instance.gpus), None):
        return LaunchError(message)
    if instance.gpus and "cloud-quota" in faults:
        return said(_QUOTA)
    return said(_CAPACITY, is_final=False) if instance.gpus and "cloud-capacity" in faults else None


def _mismatches(spec: Object, zone: str, gpus: int) -> Iterator[str]:
    subnets = [name for entry in spec["subnet"].get("filters", []) for name in entry["values"]] if "ami" in spec else []
    if subnets and not any(name.endswith(zone) for name in subnets):
        yield f"error getting subnet IDs: no subnet IDs were found in {zone}"
    if gpus and (spec.get("capacityReservationId") or spec.get("capacityReservationGroupID")):
        yield "error launching instance: The capacity reservation is for another instance type."
    for attached in spec.get("gpus") or []:
        if not spec["machineType"].startswith("n1-"):
            yield f"MachineType {spec['machineType']} does not support accelerators."
        if attached["type"] not in GCP_ACCELERATORS:
            yield f"AcceleratorType {attached['type']} not available in the zone {zone}"
    if gpus and "machineType" in spec and spec.get("onHostMaintenance") != "Terminate":
        yield "googleapi: Error 400: Instances with guest accelerators do not support live migration."


def refusals(new: Object, old: Object | None) -> Iterator[str]:
    """Why the webhook denies a MachineSet."""
    selector, template = new["spec"].get("selector", {}), new["spec"]["template"]
    if old and selector != old["spec"].get("selector", {}):
        yield "spec.selector: Forbidden: selector is immutable"
    if not selector.get("matchLabels", {}).items() <= template.get("metadata", {}).get("labels", {}).items():
        yield "spec.template.metadata.labels: Invalid value: `selector` does not match template `labels`"
    spec = template["spec"]["providerSpec"]["value"]
    if cloud_of(spec).platform != "GCP":
        return
    gpus, is_a2 = spec.get("gpus") or [], spec["machineType"].startswith("a2-")
    if not spec["zone"].startswith(spec["region"]):
        yield f"providerSpec.zone: Invalid value: zone not in configured region ({spec['region']})"
    # An unset onHostMaintenance passes here, and the cloud then refuses the instance.
    if (gpus or is_a2) and spec.get("onHostMaintenance") == "Migrate":
        yield "providerSpec.onHostMaintenance: Forbidden: When GPUs are specified, it must be set to Terminate."
    if len(gpus) > 1:
        yield f"providerSpec.gpus: Too many: {len(gpus)}: must have at most 1 item"
    if gpus and is_a2:
        yield "providerSpec.gpus: Invalid value: A2 machine types have already attached gpus"
    if gpus and gpus[0].get("type") == "nvidia-tesla-a100":
        yield "providerSpec.gpus.Type: Invalid value: nvidia-tesla-a100 gpus, are only attached to the A2 machine types"
