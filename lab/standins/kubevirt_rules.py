"""What the webhooks of KubeVirt, CDI and KubeMacPool refuse. A device that is not permitted passes them all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lab.api import Object

RUN_STRATEGIES = ("Halted", "Manual", "Always", "RerunOnFailure", "Once")
INLINE_USER_DATA_BYTES = 2048


def has_secure_boot(domain: Object) -> bool:
    efi = domain.get("firmware", {}).get("bootloader", {}).get("efi")
    return efi is not None and efi.get("secureBoot", True)


def host_devices(spec: Object) -> list[Object]:
    devices = spec["domain"]["devices"]
    return [*devices.get("gpus", []), *devices.get("hostDevices", [])]


def _macs(vm: Object) -> set[str]:
    interfaces = vm["spec"]["template"]["spec"]["domain"]["devices"].get("interfaces", [])
    return {interface["macAddress"].lower() for interface in interfaces if "macAddress" in interface}


def _names(items: Iterable[Object]) -> list[str]:
    return [item["name"] for item in items]


def vm_refusals(vm: Object, others: Iterable[Object]) -> Iterator[str]:
    spec = vm["spec"]["template"]["spec"]
    domain, networks, volumes = spec["domain"], spec.get("networks", []), spec.get("volumes", [])
    if ("running" in vm["spec"]) == ("runStrategy" in vm["spec"]):
        yield "Running and RunStrategy are mutually exclusive, and one must be given"
    if vm["spec"].get("runStrategy", "Halted") not in RUN_STRATEGIES:
        yield f"Invalid RunStrategy ({vm['spec']['runStrategy']})"
    if has_secure_boot(domain) and "smm" not in domain.get("features", {}):
        yield "spec.template.spec.domain has EFI SecureBoot enabled. SecureBoot requires SMM"
    if not (domain.get("memory", {}).get("guest") or domain.get("resources", {}).get("requests", {}).get("memory")):
        yield "no memory requested"
    unmatched = {*_names(networks)} ^ {*_names(domain["devices"].get("interfaces", []))}
    unmatched |= {*_names(domain["devices"].get("disks", []))} - {*_names(volumes)}
    yield from (f"'{name}' not found." for name in sorted(unmatched))
    if any(("pod" in network) == ("multus" in network) for network in networks):
        yield "a network should have one network type"
    for volume in volumes:
        if len(volume.get("cloudInitConfigDrive", {}).get("userData", "")) > INLINE_USER_DATA_BYTES:
            yield f"userdata exceeds {INLINE_USER_DATA_BYTES} byte limit"
    if any(_macs(vm) & _macs(other) for other in others):
        yield "failed to allocate requested mac address"


def volume_refusals(volume: Object, old: Object | None, claim: Object | None) -> Iterator[str]:
    url = volume["spec"]["source"]["registry"]["url"]
    if old and old["spec"] != volume["spec"]:
        yield "Cannot update DataVolume Spec"
    if not url.startswith(("docker://", "oci-archive://")):
        yield f"Illegal registry source URL scheme {url}"
    if claim and not old and not claim["metadata"].get("ownerReferences"):
        yield f"Destination PVC {claim['metadata']['name']} already exists"


def eviction_refusals(instance: Object | None) -> Iterator[str]:
    if instance and instance["spec"]["evictionStrategy"] == "LiveMigrate" and host_devices(instance["spec"]):
        yield f"VMI {instance['metadata']['name']} is configured with an eviction strategy but is not live-migratable"
