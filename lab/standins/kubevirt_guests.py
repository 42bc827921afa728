"""What a running VirtualMachineInstance is as a machine of the lab."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from lab import site
from lab.api import Object
from lab.hardware import CATALOGUE
from lab.nodes import PciDevice
from lab.servers.image_mirror import KUBEVIRT_IMAGE
from lab.servers.libvirt import Guest
from lab.standins.base import name_of
from lab.standins.kubevirt_rules import has_secure_boot, host_devices

FIXED_WINDOW_MIB = 32 * 1024


class NeverJoins(Exception):
    pass


def user_data(secret: Object) -> str | None:
    encoded = secret["data"].get("userdata") or secret["data"].get("userData")
    return base64.b64decode(encoded).decode() if encoded else None


def _host_name(instance: Object, ignition: str) -> str:
    """Afterburn writes the config drive's name, which has no domain. Ignition runs next, and may replace that file."""
    for file in json.loads(ignition).get("storage", {}).get("files", []):
        if file["path"] == "/etc/hostname":
            if not file.get("overwrite"):
                raise NeverJoins("Ignition failed: /etc/hostname exists")
            return unquote(file["contents"]["source"].removeprefix("data:,")).strip()
    return str(instance["spec"].get("hostname") or name_of(instance).partition(".")[0])


def _devices(instance: Object, selectors: Mapping[str, str]) -> list[PciDevice]:
    ids = [selectors[device["deviceName"]].lower().split(":") for device in host_devices(instance["spec"])]
    models = [CATALOGUE.by_pci_id(vendor, device) for vendor, device in ids]
    is_wide = instance["spec"]["domain"].get("cpu", {}).get("model") == "host-passthrough"
    is_off = instance["metadata"].get("annotations", {}).get("kubevirt.io/disablePCIHole64") == "true"
    if is_off or (not is_wide and sum(model.bar_mib or 0 for model in models if model) >= FIXED_WINDOW_MIB):
        raise NeverJoins("BAR0 is 0M: its cards do not fit the MMIO window")
    classes = [model.pci_class if model else "0680" for model in models]
    return [PciDevice(vendor, device, pci_class) for (vendor, device), pci_class in zip(ids, classes, strict=True)]


def guest_of(
    instance: Object, disk: Path, ignition: str, network: Object | None, selectors: Mapping[str, str]
) -> Guest:
    """`selectors` has the PCI ids of each resource. A real VM with Secure Boot would join, and then fail its driver."""
    domain = instance["spec"]["domain"]
    interface = domain["devices"]["interfaces"][0]
    if has_secure_boot(domain):
        raise NeverJoins("Secure Boot rejects the GPU driver")
    if disk.read_text() != f"docker://{KUBEVIRT_IMAGE}":
        raise NeverJoins("its image is for another platform, and reads no config drive")
    if not (network and "bridge" in interface and json.loads(network["spec"]["config"]).get("bridge") == site.BRIDGE):
        raise NeverJoins("it is not on the machine network")
    mac, devices = interface.get("macAddress", "02:00:00:00:00:01"), _devices(instance, selectors)
    run, host_name = instance["metadata"]["uid"], _host_name(instance, ignition)
    return Guest(name_of(instance), mac, ignition, devices, disk, run, host_name=host_name)
