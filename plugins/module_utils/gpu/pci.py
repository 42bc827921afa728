"""The PCI bus and the size of memory, as sysfs shows them. Needs no driver, no lspci and no privileges."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import GpuFleetError

_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_BARS, _IO_PORTS = 6, 0x100
_MELLANOX = "15b3"


@dataclass(frozen=True)
class PciFunction:
    """Ids are four hex digits, or empty where they could not be read. `bars` maps a memory BAR's number to bytes."""

    address: str
    vendor_id: str
    device_id: str
    pci_class: str
    subsystem_id: str
    driver: str | None
    iommu_group: int | None
    numa_node: int | None
    bars: dict[int, int]
    boot_vga: bool
    physical_function: str | None
    mediated_devices: tuple[str, ...]
    manages_nvlink: bool = False

    @property
    def slot(self) -> str:
        return self.address.rpartition(".")[0]


def address_order(address: str) -> tuple[int, str]:
    return len(address), address


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip().lower()
    except OSError:  # the device lacks the attribute, or has just been removed
        return ""


def _hex(file: Path, digits: int) -> str:
    match = re.fullmatch(r"(?:0x)?([0-9a-f]+)", _text(file))
    return f"{int(match[1], 16):0{digits}x}" if match else ""


def _link_name(link: Path) -> str | None:
    try:
        return Path(os.readlink(link)).name
    except OSError:
        return None


def _whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None


def _bars(table: str) -> dict[int, int]:
    sizes = {}
    # The lines after the BARs are the option ROM and the windows of virtual functions.
    for number, line in enumerate(table.splitlines()[:_BARS]):
        try:
            start, end, flags = (int(field, 16) for field in line.split())
        except ValueError:
            continue
        if end > start and not flags & _IO_PORTS:
            sizes[number] = end - start + 1
    return sizes


def _read_function(folder: Path) -> PciFunction:
    vendor_id = _hex(folder / "vendor", 4)
    return PciFunction(
        address=folder.name,
        vendor_id=vendor_id,
        device_id=_hex(folder / "device", 4),
        pci_class=_hex(folder / "class", 6)[:4],
        subsystem_id=_hex(folder / "subsystem_device", 4),
        driver=_link_name(folder / "driver"),
        iommu_group=_whole_number(_link_name(folder / "iommu_group")),
        numa_node=_whole_number(_text(folder / "numa_node")),
        bars=_bars(_text(folder / "resource")),
        boot_vga=_text(folder / "boot_vga") == "1",
        physical_function=_link_name(folder / "physfn"),
        mediated_devices=tuple(sorted(e.name for e in folder.glob("*-*-*-*-*") if _UUID.fullmatch(e.name))),
        # NVIDIA's driver container detects it the same way. The product data needs root, and is slow on some devices.
        manages_nvlink=vendor_id == _MELLANOX and "sw_mng" in _text(folder / "vpd"),
    )


def read_bus(sysfs_root: str) -> list[PciFunction]:
    """Every PCI function, by address. Empty on a machine without a PCI bus."""
    devices = Path(sysfs_root, "bus/pci/devices")
    try:
        addresses = [name for name in os.listdir(devices) if _ADDRESS.fullmatch(name)]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise GpuFleetError(f"Cannot list the PCI devices in {devices}: {error.strerror}.") from None
    return [_read_function(devices / address) for address in sorted(addresses, key=address_order)]


def host_memory_mib(sysfs_root: str) -> int | None:
    reports = "\n".join(map(_text, Path(sysfs_root).glob("devices/system/node/node*/meminfo")))
    return sum(map(int, re.findall(r"memtotal:\s*(\d+) kb", reports))) // 1024 or None
