"""VMs and hosts as vCenter describes them, and the marks that the collection leaves on a VM."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from ..disk_record import DiskRecord
from .connection import vim

# Stored in users' vCenters, so none can change. The mark names the node, since a clone of the VM inherits it.
KEPT_SUFFIX = "_kept-disk"
_MARK = "Managed by gpufleet.openshift for the node"
# The same key in every VM.
FIRST_SCSI_CONTROLLER = 1000


def mark_for(name: str) -> str:
    return f"{_MARK} {name}\n"


def hex_id(number: int) -> str:
    """The API's ids are signed, so those from 8000 on are negative."""
    return f"{number % 2**16:04x}"


@dataclass(frozen=True)
class Listed:
    """What is read of every VM. `host_name` is the one that its guest last reported."""

    ref: Any
    name: str
    folder: Any
    host: Any
    power: str
    is_readable: bool
    is_template: bool
    notes: str
    host_name: str
    networks: list[Any]
    tasks: list[Any]

    @property
    def running(self) -> bool:
        return self.power != "poweredOff"

    @property
    def node(self) -> str | None:
        """The node that it was made for, if it is ours."""
        marked = re.search(rf"{re.escape(_MARK)} (\S+)", self.notes)
        return marked[1] if marked and self.name.removesuffix(KEPT_SUFFIX) == marked[1] else None

    @property
    def record(self) -> DiskRecord | None:
        return DiskRecord.found_in(self.notes)


@dataclass(frozen=True)
class Passthrough:
    """`ids` are the vendors' and devices' that it takes. A dynamic one has an address only while its VM runs."""

    device: Any
    is_dynamic: bool
    address: str
    ids: list[tuple[str, str]]


def passthroughs_among(devices: list[Any]) -> list[Passthrough]:
    """A vGPU is none of them."""
    found, kinds = [], vim.vm.device.VirtualPCIPassthrough
    for device in devices:
        backing = device.backing
        if isinstance(backing, kinds.DeviceBackingInfo):
            ids = [(hex_id(backing.vendorId), backing.deviceId.lower().removeprefix("0x").zfill(4))]
            found.append(Passthrough(device, False, backing.id.lower(), ids))
        elif isinstance(backing, kinds.DynamicBackingInfo):
            ids = [(hex_id(allowed.vendorId), hex_id(allowed.deviceId)) for allowed in backing.allowedDevice]
            found.append(Passthrough(device, True, (backing.assignedId or "").lower(), ids))
    return found


def nics_among(devices: list[Any]) -> list[Any]:
    return sorted((d for d in devices if isinstance(d, vim.vm.device.VirtualEthernetCard)), key=lambda nic: nic.key)


@dataclass(frozen=True)
class Config:
    """The whole configuration of a node's VM or of a template."""

    raw: Any
    has_snapshots: bool

    @property
    def devices(self) -> list[Any]:
        return list(self.raw.hardware.device)

    @property
    def nic(self) -> Any:
        return next(iter(nics_among(self.devices)), None)

    @property
    def disks(self) -> list[Any]:
        return [device for device in self.devices if isinstance(device, vim.vm.device.VirtualDisk)]

    @property
    def system_disk(self) -> Any:
        """The one at SCSI 0:0. A persistent volume has a vDiskId, and takes that place if it is free."""
        firsts = (disk for disk in self.disks if (disk.controllerKey, disk.unitNumber) == (FIRST_SCSI_CONTROLLER, 0))
        return next((disk for disk in firsts if not disk.vDiskId), None)

    @property
    def hardware_version(self) -> int:
        return int(self.raw.version.removeprefix("vmx-"))

    def setting(self, key: str) -> str:
        return next((str(each.value or "") for each in self.raw.extraConfig if each.key.lower() == key.lower()), "")


@dataclass(frozen=True)
class Network:
    """`key` is what a network card's backing calls it. Only a distributed port group has a `switch`."""

    name: str
    key: str
    ref: Any
    switch: str = ""


def network_key(nic: Any) -> str:
    port = getattr(nic.backing, "port", None)
    return str(port.portgroupKey if port else getattr(nic.backing, "deviceName", ""))


@dataclass(frozen=True)
class Offer:
    """What a host offers its VMs. `devices` has the passthrough devices, by address."""

    networks: list[Network]
    datastores: dict[str, Any]
    devices: dict[str, Any]
    root_pool: Any
