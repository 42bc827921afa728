"""Writes a VM's objects, and reads its settings. An existing VM is edited, so that what was added to it stays."""

from __future__ import annotations

import base64
import copy
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from ...kube.kinds import SECRET, Object
from ...kube.objects import MANAGED_BY, dig
from ...kube.quantities import amounts
from .kinds import DATA_VOLUME, VM

MIB = 2**20
ON, OFF = "Always", "Halted"
SHUTDOWN_SECONDS = 180
HOST_LABEL, NO_WINDOW = "kubernetes.io/hostname", "kubevirt.io/disablePCIHole64"
# With the host's CPU the guest sees the real address width, of which OVMF gives an eighth to 64-bit BARs.
CPU_MODEL = "host-passthrough"
RECORD = "gpufleet.openshift/disk"
HOST_NAME_FILE = "/etc/hostname"
ROOT = "root"
# With none of its own a VM gets its cluster's eviction strategy, which is LiveMigrate.
MIGRATING = (None, "LiveMigrate")


def disk_name(vm: str) -> str:
    return f"{vm}-root"


def secret_name(vm: str) -> str:
    return f"{vm}-ignition"


def devices_of(spec: Object) -> Counter[str]:
    """By resource. `spec` is that of an instance, or of a VM's template."""
    lists = (dig(spec, "domain", "devices", key, default=()) for key in ("gpus", "hostDevices"))
    return Counter(device["deviceName"] for devices in lists for device in devices if device.get("deviceName"))


def macs_of(spec: Object) -> list[str]:
    interfaces = dig(spec, "domain", "devices", "interfaces", default=())
    return [str(interface.get("macAddress", "")).lower().replace("-", ":") for interface in interfaces]


def claims_of(spec: Object) -> list[str]:
    """The system disk's first, wherever an edit has put it."""
    volumes = sorted(spec.get("volumes") or (), key=lambda volume: volume.get("name") != ROOT)
    names = (dig(v, "dataVolume", "name") or dig(v, "persistentVolumeClaim", "claimName") for v in volumes)
    return [name for name in names if name]


@dataclass(frozen=True)
class Settings:
    """`network` is `namespace/name`."""

    mac: str
    network: str
    cpus: int
    memory_mib: int

    @classmethod
    def of(cls, spec: Object, namespace: str) -> Settings:
        domain = spec.get("domain") or {}
        network = dig(next(iter(spec.get("networks") or ()), None), "multus", "networkName", default="")
        sockets, cores, threads = (dig(domain, "cpu", part) or 1 for part in ("sockets", "cores", "threads"))
        memory = dig(domain, "memory", "guest") or dig(domain, "resources", "requests", "memory", default="0")
        return cls(
            next(iter(macs_of(spec)), ""),
            network if "/" in network or not network else f"{namespace}/{network}",
            sockets * cores * threads,
            amounts({"memory": memory})["memory"] // MIB,
        )


def traps_in(machine: Object) -> list[str]:
    """Of an instance or a VM's template: the edits that would cost it its GPUs, or block its host's drain."""
    spec = machine["spec"]
    efi = dig(spec, "domain", "firmware", "bootloader", "efi")
    found = {
        "its firmware is not UEFI": efi is None,
        "Secure Boot is on": efi is not None and efi.get("secureBoot") is not False,
        f"its CPU model is not {CPU_MODEL}": dig(spec, "domain", "cpu", "model") != CPU_MODEL,
        "its 64-bit MMIO window is off": str(dig(machine, "metadata", "annotations", NO_WINDOW)).lower() == "true",
        "its eviction strategy blocks a drain of its host": spec.get("evictionStrategy") in MIGRATING,
    }
    return [trap for trap, holds in found.items() if holds]


def new_vm(name: str, namespace: str) -> Object:
    """Off, and still without settings. Its disk is no dataVolumeTemplate, which would be deleted with the VM."""
    disks = [
        {"name": ROOT, "disk": {"bus": "virtio"}, "bootOrder": 1},
        {"name": "ignition", "disk": {"bus": "virtio"}},
    ]
    spec = {
        "terminationGracePeriodSeconds": SHUTDOWN_SECONDS,
        "evictionStrategy": "None",
        "domain": {
            "devices": {"disks": disks, "interfaces": [{"name": "machine", "model": "virtio", "bridge": {}}], "rng": {}}
        },
        "networks": [{"name": "machine"}],
        "volumes": [
            {"name": ROOT, "dataVolume": {"name": disk_name(name)}},
            {"name": "ignition", "cloudInitConfigDrive": {"secretRef": {"name": secret_name(name)}}},
        ],
    }
    template = {"metadata": {"labels": MANAGED_BY}, "spec": spec}
    return VM.new(name, namespace, metadata={"labels": MANAGED_BY}, spec={"runStrategy": OFF, "template": template})


def _attached(kind: str, devices: Counter[str]) -> list[Object]:
    return [{"name": f"{kind}{index}", "deviceName": name} for index, name in enumerate(devices.elements())]


def edited(
    vm: Object,
    settings: Settings,
    host_label: str,
    cards: Counter[str],
    switches: Counter[str],
    old_cards: Counter[str],
    tolerations: Sequence[Object],
) -> Object:
    """`old_cards` are the GPUs and NVSwitches that it has now. Its other host devices stay."""
    vm = copy.deepcopy(vm)
    template = vm["spec"]["template"]
    spec, was = template["spec"], Settings.of(template["spec"], vm["metadata"]["namespace"])
    domain = spec["domain"]
    dig(template, "metadata", "annotations", default={}).pop(NO_WINDOW, None)
    spec.setdefault("nodeSelector", {})[HOST_LABEL] = host_label
    if spec.get("evictionStrategy") in MIGRATING:
        spec["evictionStrategy"] = "None"
    if missing := [toleration for toleration in tolerations if toleration not in spec.get("tolerations", ())]:
        spec["tolerations"] = [*spec.get("tolerations", ()), *missing]
    efi = dig(domain, "firmware", "bootloader", "efi", default={})
    domain.setdefault("firmware", {})["bootloader"] = {"efi": {**efi, "secureBoot": False}}
    domain.setdefault("cpu", {})["model"] = CPU_MODEL
    if settings.cpus != was.cpus or "cores" not in domain["cpu"]:
        domain["cpu"].update(sockets=1, cores=settings.cpus, threads=1)
    if settings.memory_mib != was.memory_mib:
        domain.setdefault("memory", {})["guest"] = memory = f"{settings.memory_mib}Mi"
        # VFIO pins all of it, so the host cluster's overcommitment must not lower the request.
        domain.setdefault("resources", {}).setdefault("requests", {})["memory"] = memory
    devices = domain["devices"]
    devices["interfaces"][0]["macAddress"] = settings.mac
    spec["networks"][0] = {"name": spec["networks"][0]["name"], "multus": {"networkName": settings.network}}
    for key, own in (("gpus", _attached("gpu", cards)), ("hostDevices", _attached("nvswitch", switches))):
        others = [device for device in devices.pop(key, ()) if device.get("deviceName") not in old_cards]
        devices.update({key: [*own, *others]} if own or others else {})
    return vm


def data_volume(name: str, namespace: str, image: str, size_gib: int, storage_class: str) -> Object:
    """The host pulls the image, with its cluster's pull secret and mirrors. CDI's own pod would have neither."""
    storage: Object = {"resources": {"requests": {"storage": f"{size_gib}Gi"}}}
    storage.update({"storageClassName": storage_class} if storage_class else {})
    spec = {"source": {"registry": {"url": image, "pullMethod": "node"}}, "storage": storage}
    return DATA_VOLUME.new(name, namespace, metadata={"labels": MANAGED_BY}, spec=spec)


def ignition_secret(vm: str, namespace: str, ignition: bytes, host_name: str) -> Object:
    """On this platform RHCOS would name itself after the VM's first label, whatever DHCP and DNS say."""
    config = json.loads(ignition)
    files = config.setdefault("storage", {}).setdefault("files", [])
    if all(file.get("path") != HOST_NAME_FILE for file in files):
        contents = {"source": "data:," + quote(f"{host_name}\n")}
        files.append({"path": HOST_NAME_FILE, "mode": 0o644, "overwrite": True, "contents": contents})
    # KubeVirt reads only this key, though its user guide shows `ignition`.
    data = {"userdata": base64.b64encode(json.dumps(config).encode()).decode()}
    return SECRET.new(secret_name(vm), namespace, metadata={"labels": MANAGED_BY}, data=data)
