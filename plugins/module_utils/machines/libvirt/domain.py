"""Reads libvirt's XML: what a domain is and holds, and what the hypervisor can run."""

from __future__ import annotations

import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import dataclass

from ...errors import GpuFleetError

# Stored in users' domains, so the namespace can never change. A new layout gets a new version.
OUR_NAMESPACE = "urn:gpufleet:openshift:vm"
METADATA_VERSION = 1
QEMU_NAMESPACE = "http://libvirt.org/schemas/domain/qemu/1.0"
MARK = f"{{{OUR_NAMESPACE}}}vm"
QEMU_ARGUMENTS = f"{{{QEMU_NAMESPACE}}}commandline/{{{QEMU_NAMESPACE}}}arg"
IGNITION_KEY = "opt/com.coreos/config"
PCI_HOSTDEVS = "devices/hostdev[@type='pci']"
_ADDRESS_PARTS = ("domain", "bus", "slot", "function")
_RAW_VFIO = re.compile(r"vfio-pci.*?(?:host|sysfsdev)\W+[\w/]*?(?:([0-9a-f]{4,}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")


def source_address(device: ET.Element) -> str | None:
    """The host's PCI address of a hostdev, or of an interface of that type."""
    address = device.find("source/address")
    if address is None or "bus" not in address.attrib:
        return None
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*(int(address.get(part, "0"), 0) for part in _ADDRESS_PARTS))


def address_attributes(address: str) -> dict[str, str]:
    return {part: f"0x{digits}" for part, digits in zip(_ADDRESS_PARTS, re.split("[:.]", address))}


def attribute(root: ET.Element, path: str, name: str) -> str | None:
    element = root.find(path)
    return None if element is None else element.get(name)


def host_devices(root: ET.Element) -> list[str]:
    return [address for address in map(source_address, root.iterfind(PCI_HOSTDEVS)) if address]


def memory_mib(root: ET.Element) -> int:
    return int(root.findtext("memory") or 0) // 1024  # libvirt always writes KiB


@dataclass(frozen=True)
class Domain:
    """`config` is what it starts with next, and `live` what it runs with now, if it runs."""

    config: ET.Element
    live: ET.Element | None = None
    autostart: bool = False
    paused: bool = False

    @property
    def name(self) -> str:
        return self.config.findtext("name", "")

    @property
    def running(self) -> bool:
        return self.live is not None

    @property
    def current(self) -> ET.Element:
        return self.config if self.live is None else self.live

    @property
    def mark(self) -> ET.Element | None:
        """Our metadata. `virt-clone` copies it, so it counts only under the name that it was made for."""
        mark = self.config.find(f"metadata/{MARK}")
        return mark if mark is not None and mark.get("name") == self.name else None

    @property
    def our_devices(self) -> list[str]:
        """The host devices that we attached, as opposed to those that an administrator added."""
        return [] if self.mark is None else self.mark.get("devices", "").split()

    @property
    def disk(self) -> str | None:
        """The one that we made. An administrator may have put others before it, and those are not ours to delete."""
        files = (source.get("file", "") for source in self.config.iterfind("devices/disk[@device='disk']/source"))
        return next((file for file in files if file.endswith(f"/{self.name}.qcow2")), None)

    @property
    def ignition_file(self) -> str | None:
        return attribute(self.config, f"sysinfo/entry[@name='{IGNITION_KEY}']", "file")

    def _everywhere(self, path: str) -> Iterator[ET.Element]:
        for root in (self.config, self.live):
            yield from () if root is None else root.iterfind(path)

    @property
    def macs(self) -> set[str]:
        return {mac.get("address", "").lower() for mac in self._everywhere("devices/interface/mac")}

    @property
    def files(self) -> set[str]:
        return {source.get("file", "") for source in self._everywhere("devices/disk//source")}

    @property
    def held(self) -> set[str]:
        """The PCI addresses, and UUIDs of mediated devices, that it has now or takes at its next start."""
        devices = [*self._everywhere(PCI_HOSTDEVS), *self._everywhere("devices/interface[@type='hostdev']")]
        mediated = self._everywhere("devices/hostdev[@type='mdev']/source/address")
        raw = (_RAW_VFIO.search(argument.get("value", "").lower()) for argument in self._everywhere(QEMU_ARGUMENTS))
        return {
            *filter(None, map(source_address, devices)),
            *(address.get("uuid", "") for address in mediated),
            *(f"{match[1] or '0000'}:{match[2]}" for match in raw if match),
        }


@dataclass(frozen=True)
class Platform:
    """`owner` is the user and group that QEMU runs as, where libvirt tells."""

    architecture: str
    domain_type: str
    owner: tuple[int, int] | None = None


def read_platform(capabilities: ET.Element) -> Platform:
    architecture = capabilities.findtext("host/cpu/arch", "")
    offered = capabilities.iterfind(f"guest[os_type='hvm']/arch[@name='{architecture}']/domain")
    types = [domain.get("type", "") for domain in offered]
    if not types:
        raise GpuFleetError(f"libvirt can run no {architecture} guest here. Install QEMU and run `virt-host-validate`.")
    domain_type = "kvm" if "kvm" in types else types[0]
    label = capabilities.findtext(f"host/secmodel[model='dac']/baselabel[@type='{domain_type}']", "")
    ids = re.fullmatch(r"\+(\d+):\+(\d+)", label)
    return Platform(architecture, domain_type, (int(ids[1]), int(ids[2])) if ids else None)
