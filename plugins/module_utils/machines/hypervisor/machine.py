"""What the running kernel says about a hypervisor, and the one thing that is changed in it: a device's driver."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ...errors import GpuFleetError
from ...programs import find_program, output_of

# Enough to build an initramfs for each of many kernels.
TIMEOUT = 1800
_QEMU = re.compile(r"qemu-kvm|qemu-system-\w+|kvm")
# Intel's, AMD's and Arm's. The firmware publishes one only while its IOMMU is turned on.
_IOMMU_TABLES = ("DMAR", "IVRS", "IORT")


def read_text(file: Path) -> str | None:
    try:
        return file.read_text(encoding="utf-8", errors="replace")
    except (FileNotFoundError, NotADirectoryError, ProcessLookupError):
        return None


def _guest_name(arguments: list[str]) -> str | None:
    if not _QEMU.fullmatch(os.path.basename(arguments[0])):
        return None
    options = dict(zip(arguments, arguments[1:]))
    if options.get("-machine", "").partition(",")[0] == "none":  # libvirt asks QEMU what it can do
        return None
    return options.get("-name", "").removeprefix("guest=").partition(",")[0] or "a QEMU without a name"


@dataclass(frozen=True)
class Machine:
    root: Path
    architecture: str

    def text(self, path: str) -> str:
        return read_text(self.root / path) or ""

    @property
    def boot_id(self) -> str:
        return self.text("proc/sys/kernel/random/boot_id").strip()

    @property
    def booted_with(self) -> list[str]:
        return self.text("proc/cmdline").split()

    @property
    def is_intel(self) -> bool:
        return (self.root / "sys/firmware/acpi/tables/DMAR").exists() or "GenuineIntel" in self.text("proc/cpuinfo")

    @property
    def firmware_hides_iommu(self) -> bool:
        tables = self.root / "sys/firmware/acpi/tables"
        return tables.is_dir() and not any((tables / name).exists() for name in _IOMMU_TABLES)

    def running_vms(self) -> list[str]:
        """From the process list, which also has those of users' sessions and needs no libvirt login."""
        lines = (self.text(f"proc/{entry}/cmdline") for entry in os.listdir(self.root / "proc") if entry.isdecimal())
        return sorted(filter(None, (_guest_name(line.split("\0")) for line in lines)))

    def bind_to_vfio(self, address: str) -> None:
        """For a device that has no driver."""
        bus = self.root / "sys/bus/pci"
        if not (bus / "drivers/vfio-pci").exists():
            output_of(["modprobe", "vfio-pci"], TIMEOUT)
        (bus / "devices" / address / "driver_override").write_text("vfio-pci\n")
        (bus / "drivers_probe").write_text(address)

    def check_can_be_changed(self) -> None:
        if (self.root / "run/ostree-booted").exists():
            raise GpuFleetError("This system boots an image (rpm-ostree or bootc), so set passthrough up in the image.")
        if not os.access(self.root / "etc", os.W_OK):
            raise GpuFleetError(f"{self.root / 'etc'} cannot be written to. Run the task with become.")

    def has(self, program: str, path: str = "") -> bool:
        return find_program(program) is not None and (self.root / path).exists()
