"""What a node's VM must look like, how one differs from that, and the specs that change it."""

from __future__ import annotations

import base64
import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import GpuFleetError
from ...gpu.cards import Card
from ...gpu.pci import PciFunction
from .connection import vim
from .model import Config, Network, Offer, network_key, nics_among, passthroughs_among

IGNITION, WINDOW = "guestinfo.ignition.config.data", "pciPassthru.64bitMMIOSizeGB"
# OpenShift's storage driver needs the first, and Dynamic DirectPath the second.
LEAST_HARDWARE, LEAST_DYNAMIC_HARDWARE = 15, 17
LEAST_WINDOW_GIB = 32
_RESERVED_MAC = re.compile("00:0c:29|00:50:56:[4-9a-f]")


@dataclass(frozen=True)
class Wanted:
    """What is None stays as it is. `ignition` and `disk_gib` are only for a disk that has yet to boot."""

    name: str
    host_name: str
    mac: str | None = None
    network: Network | None = None
    cpus: int | None = None
    memory_mib: int | None = None
    ignition: bytes | None = None
    disk_gib: int | None = None


def window_gib(cards: Sequence[Card]) -> int:
    """Twice the cards' large BARs, or their memory if that is more, rounded up to a power of two."""
    sizes = [max(card.model.bar_mib or 0, card.model.memory_mib or 0) for card in cards]
    if 0 in sizes:
        raise GpuFleetError(
            f"The MMIO window cannot be computed, as the memory of the {cards[sizes.index(0)]} is not known. "
            "Add the model to gpu_catalogue, with its ids and memory_mib."
        )
    needed = -(-2 * sum(sizes) // 1024)
    return max(LEAST_WINDOW_GIB, 1 << (needed - 1).bit_length())


def window_of(config: Config) -> int:
    typed = config.setting(WINDOW).strip()
    return int(typed) if typed.isdecimal() else 0


def check_mac(mac: str) -> None:
    if _RESERVED_MAC.match(mac):
        raise GpuFleetError(
            f"vSphere keeps the MAC {mac} for those that it generates itself. Leave gpu_node_mac out, or take one "
            "from 00:50:56:00:00:00 to 00:50:56:3f:ff:ff."
        )


def _settings(host_name: str) -> dict[str, str]:
    return {
        "pciPassthru.use64bitMMIO": "TRUE",
        "disk.EnableUUID": "TRUE",
        "stealclock.enable": "TRUE",
        "guestinfo.hostname": host_name,
    }


def has_ignition(config: Config, ignition: bytes) -> bool:
    return config.setting(IGNITION) == base64.b64encode(ignition).decode()


def differences(config: Config, wanted: Wanted) -> list[str]:
    """Not of the Ignition, which the first boot deletes."""
    raw, nic = config.raw, config.nic
    compared = [
        ("MAC", nic and (nic.macAddress or "").lower(), wanted.mac),
        ("cpus", raw.hardware.numCPU, wanted.cpus),
        ("memory_mib", raw.hardware.memoryMB, wanted.memory_mib),
        ("the firmware", raw.firmware, "efi"),
        *((key, config.setting(key).lower(), value.lower()) for key, value in _settings(wanted.host_name).items()),
    ]
    found = [f"{name} is {has or 'unset'}, not {value}" for name, has, value in compared if value not in (None, has)]
    if wanted.network and not (nic and network_key(nic) == wanted.network.key):
        found.append(f"it is not on the network {wanted.network.name}")
    if raw.bootOptions and raw.bootOptions.efiSecureBootEnabled:
        found.append("Secure Boot is on, under which the GPU driver does not load")
    if not raw.memoryReservationLockedToMax:
        found.append("its memory is not all reserved")
    return found


def _change(operation: str, device: Any) -> Any:
    """With no file operation, so a disk that is removed stays on its datastore."""
    return vim.vm.device.VirtualDeviceSpec(operation=operation, device=device)


def _options(settings: dict[str, str]) -> list[Any]:
    return [vim.option.OptionValue(key=key, value=value) for key, value in settings.items()]


def _backing(network: Network) -> Any:
    kinds = vim.vm.device.VirtualEthernetCard
    if network.switch:
        port = vim.dvs.PortConnection(switchUuid=network.switch, portgroupKey=network.key)
        return kinds.DistributedVirtualPortBackingInfo(port=port)
    return kinds.NetworkBackingInfo(deviceName=network.key, network=network.ref)


def _nic_changes(config: Config, wanted: Wanted) -> Iterator[Any]:
    old = config.nic
    other_mac = wanted.mac and not (old and (old.macAddress or "").lower() == wanted.mac)
    other_network = wanted.network and not (old and network_key(old) == wanted.network.key)
    if (other_mac or other_network) and (old or wanted.network):
        # The card is kept, since its slot gives the interface its name.
        nic = copy.copy(old) if old else vim.vm.device.VirtualVmxnet3(key=-1)
        nic.connectable = vim.vm.device.VirtualDevice.ConnectInfo(startConnected=True, allowGuestControl=True)
        if wanted.mac:
            nic.addressType, nic.macAddress = "manual", wanted.mac
        # Also on the same network: the old backing names a port of the switch, which may be the template's.
        if wanted.network:
            nic.backing, nic.externalId = _backing(wanted.network), None
        yield _change("edit" if old else "add", nic)


def base_spec(config: Config, wanted: Wanted) -> Any:
    """All but the cards, for the VM or the template that has this `config`."""
    settings = _settings(wanted.host_name)
    if wanted.ignition:
        settings |= {IGNITION: base64.b64encode(wanted.ignition).decode(), f"{IGNITION}.encoding": "base64"}
    spec = vim.vm.ConfigSpec(
        numCPUs=wanted.cpus,
        memoryMB=wanted.memory_mib,
        memoryReservationLockedToMax=True,
        firmware="efi",
        bootOptions=vim.vm.BootOptions(efiSecureBootEnabled=False),
        extraConfig=_options(settings),
        deviceChange=list(_nic_changes(config, wanted)),
    )
    if wanted.cpus and wanted.cpus % (config.raw.hardware.numCoresPerSocket or 1):
        spec.numCoresPerSocket = 1
    if wanted.disk_gib and config.system_disk.capacityInKB < wanted.disk_gib * 2**20:
        disk = copy.copy(config.system_disk)
        disk.capacityInKB, disk.capacityInBytes = wanted.disk_gib * 2**20, wanted.disk_gib * 2**30
        spec.deviceChange.append(_change("edit", disk))
    return spec


def _passthrough(function: PciFunction, offer: Offer, is_dynamic: bool, key: int) -> Any:
    kinds = vim.vm.device.VirtualPCIPassthrough
    if is_dynamic:
        allowed = kinds.AllowedDevice(vendorId=int(function.vendor_id, 16), deviceId=int(function.device_id, 16))
        return kinds(key=key, backing=kinds.DynamicBackingInfo(deviceName="", allowedDevice=[allowed]))
    if not (info := offer.devices.get(function.address)):
        raise GpuFleetError(f"Its host does not offer the device {function.address} to VMs. See its PCI Devices.")
    backing = kinds.DeviceBackingInfo(
        id=info.pciDevice.id,
        deviceId=f"{int(function.device_id, 16):x}",
        vendorId=info.pciDevice.vendorId,
        systemId=info.systemId,
        deviceName=info.pciDevice.deviceName,
    )
    return kinds(key=key, backing=backing)


def add_cards(
    spec: Any, old: Sequence[Any], new: Sequence[PciFunction], offer: Offer, is_dynamic: bool, window: int
) -> None:
    """Puts the `new` functions in place of the `old` devices."""
    spec.deviceChange.extend(_change("remove", device) for device in old)
    for number, function in enumerate(new):
        spec.deviceChange.append(_change("add", _passthrough(function, offer, is_dynamic, -100 - number)))
    spec.extraConfig.extend(_options({WINDOW: str(window)}))


def stripping_spec(config: Config) -> Any:
    """Leaves the system disk and nothing that holds a card, an address or a secret. Other disks are only detached."""
    devices = [
        *(each.device for each in passthroughs_among(config.devices)),
        *nics_among(config.devices),
        *(disk for disk in config.disks if disk is not config.system_disk),
    ]
    return vim.vm.ConfigSpec(
        deviceChange=[_change("remove", device) for device in devices], extraConfig=_options({IGNITION: ""})
    )
