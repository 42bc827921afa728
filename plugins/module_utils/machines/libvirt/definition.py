"""Writes a domain's XML. An existing domain is edited, so that what an administrator added to it stays."""

from __future__ import annotations

import copy
import uuid
import xml.etree.ElementTree as ET
from collections.abc import Sequence

from ...gpu.pci import PciFunction
from ..allocation import OVMF_WINDOW_MIB
from ..vm_request import DEFAULT_CPUS, DEFAULT_MEMORY_MIB, VmSpec
from .domain import (
    IGNITION_KEY,
    MARK,
    METADATA_VERSION,
    OUR_NAMESPACE,
    PCI_HOSTDEVS,
    QEMU_ARGUMENTS,
    QEMU_NAMESPACE,
    Domain,
    Platform,
    address_attributes,
    host_devices,
    source_address,
)

MIB = 2**20
# What the Arm `virt` machine gives unasked.
ARM_WINDOW_MIB = 512 * 1024
_WINDOW_SETTING = "name=opt/ovmf/X-PciMmio64Mb,string="

ET.register_namespace("gpufleet", OUR_NAMESPACE)
ET.register_namespace("qemu", QEMU_NAMESPACE)


def mmio_window_mib(devices: Sequence[PciFunction]) -> int:
    """Twice all BARs together, since each is aligned to its own size, rounded up to a power of two."""
    needed = -(-2 * sum(size for device in devices for size in device.bars.values()) // MIB)
    return max(OVMF_WINDOW_MIB, 1 << (needed - 1).bit_length())


def _fits_arm_window(devices: Sequence[PciFunction]) -> bool:
    """Older libvirt cannot enlarge this window, so it is asked to only where the cards really need more."""
    spans = (sum(device.bars.values()) for device in devices if device.bars)
    return sum(1 << (span - 1).bit_length() for span in spans) <= ARM_WINDOW_MIB * MIB


def _add(parent: ET.Element, tag: str, text: str | None = None, /, **attributes: str) -> ET.Element:
    element = ET.SubElement(parent, tag, attributes)
    element.text = text
    return element


def _child(parent: ET.Element, tag: str) -> ET.Element:
    found = parent.find(tag)
    return _add(parent, tag) if found is None else found


def new_domain(name: str, platform: Platform, disk: str, ignition_file: str | None) -> Domain:
    """A VM of the default size, on libvirt's default network and still without cards."""
    arm = platform.architecture == "aarch64"
    root = ET.Element("domain", type=platform.domain_type)
    _add(root, "name", name)
    _add(root, "uuid", str(uuid.uuid4()))  # without one, libvirt refuses to define it a second time
    _add(root, "memory", str(DEFAULT_MEMORY_MIB * 1024), unit="KiB")
    _add(root, "vcpu", str(DEFAULT_CPUS))
    system = _add(root, "os", firmware="efi")
    _add(system, "type", "hvm", arch=platform.architecture, machine="virt" if arm else "q35")
    firmware = _add(system, "firmware")
    # The GPU driver is built on the node, so it is unsigned.
    for feature in ("enrolled-keys", "secure-boot"):
        _add(firmware, "feature", enabled="no", name=feature)
    for device in ("hd", "network"):
        _add(system, "boot", dev=device)
    features = _add(root, "features")
    _add(features, "acpi")
    if not arm:
        _add(features, "apic")
    _add(root, "cpu", mode="maximum" if platform.domain_type == "qemu" else "host-passthrough")
    _add(root, "clock", offset="utc")
    if ignition_file:
        # Not a raw QEMU argument: this way libvirt labels the file for SELinux and AppArmor.
        _add(_add(root, "sysinfo", type="fwcfg"), "entry", name=IGNITION_KEY, file=ignition_file)
    _add_devices(_add(root, "devices"), disk)
    return Domain(root)


def _add_devices(devices: ET.Element, disk_file: str) -> None:
    disk = _add(devices, "disk", type="file", device="disk")
    _add(disk, "driver", name="qemu", type="qcow2", discard="unmap")
    _add(disk, "source", file=disk_file)
    _add(disk, "target", dev="vda", bus="virtio")
    interface = _add(devices, "interface", type="network")
    _add(interface, "source", network="default")
    _add(interface, "model", type="virtio")
    _add(devices, "console", type="pty")
    _add(_add(devices, "rng", model="virtio"), "backend", "/dev/urandom", model="random")
    # VFIO pins all of the guest's memory, so a balloon could return none.
    _add(devices, "memballoon", model="none")


def _set_sizes(root: ET.Element, spec: VmSpec) -> None:
    if spec.memory_mib:
        for tag in ("memory", "currentMemory"):
            _child(root, tag).text = str(spec.memory_mib * 1024)
    if spec.cpus:
        _child(root, "vcpu").text = str(spec.cpus)


def _set_interface(root: ET.Element, spec: VmSpec) -> None:
    interface = _child(_child(root, "devices"), "interface")
    if spec.mac:
        _child(interface, "mac").set("address", spec.mac)
    for kind, name in (("bridge", spec.bridge), ("network", spec.network)):
        if name:
            interface.set("type", kind)
            _child(interface, "source").attrib = {kind: name}


def _set_host_devices(root: ET.Element, given_up: Sequence[str], wanted: Sequence[str]) -> None:
    devices = _child(root, "devices")
    for hostdev in root.findall(PCI_HOSTDEVS):
        if source_address(hostdev) in given_up:
            devices.remove(hostdev)
    present = host_devices(root)
    for address in wanted:
        if address not in present:
            hostdev = _add(devices, "hostdev", mode="subsystem", type="pci", managed="yes")
            _add(_add(hostdev, "source"), "address", **address_attributes(address))


def _set_ovmf_window(root: ET.Element, window_mib: int) -> None:
    # libvirt refuses opt/ovmf/* under <sysinfo>, so this one has to be a raw argument.
    setting = next((a for a in root.iterfind(QEMU_ARGUMENTS) if "opt/ovmf/X-PciMmio64Mb" in a.get("value", "")), None)
    if setting is None:
        arguments = _child(root, f"{{{QEMU_NAMESPACE}}}commandline")
        _add(arguments, f"{{{QEMU_NAMESPACE}}}arg", value="-fw_cfg")
        setting = _add(arguments, f"{{{QEMU_NAMESPACE}}}arg")
    setting.set("value", f"{_WINDOW_SETTING}{window_mib}")


def _set_arm_window(root: ET.Element, window_mib: int) -> None:
    devices = _child(root, "devices")
    controller = devices.find("controller[@model='pcie-root']")
    if controller is None:
        controller = _add(devices, "controller", type="pci", index="0", model="pcie-root")
    hole = _child(controller, "pcihole64")
    hole.text, hole.attrib = str(window_mib * 1024), {"unit": "KiB"}


def definition(
    base: Domain, spec: VmSpec, devices: Sequence[PciFunction], given_up: Sequence[str], platform: Platform
) -> str:
    root = copy.deepcopy(base.config)
    addresses = [device.address for device in devices]
    _set_sizes(root, spec)
    _set_interface(root, spec)
    _set_host_devices(root, given_up, addresses)
    window_mib = mmio_window_mib(devices)
    if platform.architecture != "aarch64":
        _set_ovmf_window(root, window_mib)
    elif not _fits_arm_window(devices):
        _set_arm_window(root, window_mib)
    _child(_child(root, "metadata"), MARK).attrib.update(
        version=str(METADATA_VERSION), name=spec.name, devices=" ".join(addresses), window_mib=str(window_mib)
    )
    return ET.tostring(root, encoding="unicode")
