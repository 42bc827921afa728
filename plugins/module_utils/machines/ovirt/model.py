"""What the planner needs to know of an engine."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...gpu.pci import PciFunction
from ..disk_record import DiskRecord


@dataclass(frozen=True)
class Disk:
    id: str
    name: str
    bytes: int
    bootable: bool = False
    description: str = ""

    @property
    def record(self) -> DiskRecord | None:
        return DiskRecord.found_in(self.description)


@dataclass
class Vm:
    """`devices` maps each attached PCI address to whether it is only a placeholder, which the guest does not see."""

    id: str
    name: str
    status: str
    comment: str = ""
    host_ids: list[str] = field(default_factory=list)
    cpus: int = 0
    memory_mib: int = 0
    protected: bool = False
    devices: dict[str, bool] = field(default_factory=dict)
    nics: dict[str, str] = field(default_factory=dict)  # name: MAC
    disks: list[Disk] = field(default_factory=list)
    snapshots: int = 0

    @property
    def running(self) -> bool:
        return self.status not in ("down", "image_locked")

    @property
    def held(self) -> set[str]:
        return set(self.devices)


@dataclass(frozen=True)
class Template:
    """`disks` says of each disk whether it is bootable."""

    disks: list[bool]
    nics: int


@dataclass
class Host:
    """`vms` are those that are pinned to it. The rest is what its cluster and data center offer."""

    id: str
    name: str
    status: str
    cluster: str
    passes_through: bool
    memory_mib: int
    bus: list[PciFunction]
    vms: list[Vm]
    templates: dict[str, Template]
    vnic_profiles: list[str]
    storage_domains: list[str]


def device_name(address: str) -> str:
    return "pci_" + address.replace(":", "_").replace(".", "_")


def device_address(name: str | None) -> str | None:
    """None for USB and SCSI devices."""
    parts = (name or "").split("_")
    return "{}:{}:{}.{}".format(*parts[1:]) if len(parts) == 5 and parts[0] == "pci" else None
