"""Made-up machines: cards from the collection's catalogue, and the sysfs trees that a kernel would show for them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.errors import LabError
from lab.nodes import PciDevice
from plugins.module_utils.gpu.catalogue import Catalogue, answers_to, is_gpu_class
from plugins.module_utils.gpu.models import Model

CATALOGUE = Catalogue()
# Boards that have display ports, and so an audio function.
AUDIO_FUNCTIONS = {"A40": "1aef", "L40": "22ba", "L40S": "22ba"}
BMC_VIDEO = PciDevice("1a03", "2000", "0300")
NIC = PciDevice("15b3", "101d", "0200")
NVME = PciDevice("144d", "a80a", "0108")
NVSWITCH = PciDevice("10de", "22a3", "0680")
ROOT_PORT = PciDevice("8086", "347a", "0604")
MIB = 2**20


@dataclass(frozen=True)
class Profile:
    name: str
    vendor: str
    product: str
    memory_mib: int
    family: str
    bar_mib: int
    devices: list[PciDevice]
    architecture: str


@functools.cache
def _profile_of(model: Model) -> Profile:
    assert model.device_id and model.memory_mib and model.family
    devices = [PciDevice(model.vendor_id, model.device_id, model.pci_class, model.subsystem_id or "0000")]
    if model.name in AUDIO_FUNCTIONS:
        devices.append(PciDevice(model.vendor_id, AUDIO_FUNCTIONS[model.name], "0403"))
    product = model.product or f"AMD_Instinct_{model.name}"
    bar_mib = model.bar_mib or 128 * 1024
    host = "arm64" if model.form == "grace" else "amd64"
    return Profile(model.name, model.vendor, product, model.memory_mib, model.family, bar_mib, devices, host)


def profile(model: str) -> Profile:
    """Takes a full name, a product label, or a part of a name that fits only one model."""
    exact = CATALOGUE.by_name(model)
    fitting = [exact] if exact else [known for known in CATALOGUE.models if answers_to(known, model)]
    if len(fitting) != 1:
        names = ", ".join(known.name for known in fitting or CATALOGUE.models)
        raise LabError(f"{model!r} is not one hardware profile. Name one of: {names}")
    return _profile_of(fitting[0])


def gpus_among(devices: Iterable[PciDevice]) -> list[Profile]:
    """One profile for each GPU; audio functions, switches and the like have none."""
    profiles = []
    for device in devices:
        if is_gpu_class(device.vendor, device.pci_class):
            model = CATALOGUE.by_pci_id(device.vendor, device.device, device.subsystem)
            if model is None:
                raise LabError(f"There is no hardware profile for {device}")
            profiles.append(_profile_of(model))
    return profiles


class Sysfs:
    """The part of /sys that describes PCI devices and memory, with the kernel's links and number formats."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def folder(self, address: str) -> Path:
        return self.root / "bus/pci/devices" / address

    def add(
        self,
        address: str,
        device: PciDevice,
        group: int | None = None,
        driver: str | None = None,
        bars_mib: Sequence[int] = (),
        numa_node: int = -1,
        boot_vga: bool = False,
        parent: str | None = None,
    ) -> None:
        """`parent` makes it an SR-IOV virtual function of that device."""
        folder = self.root / "devices" / f"pci{address.rpartition(':')[0]}" / address
        folder.mkdir(parents=True)
        files = {
            "vendor": f"0x{device.vendor}",
            "device": f"0x{device.device}",
            "subsystem_device": f"0x{device.subsystem}",
            "class": f"0x{device.pci_class}00",
            "numa_node": str(numa_node),
            "resource": _resource_table(bars_mib),
            **({"boot_vga": str(int(boot_vga))} if boot_vga or device.pci_class == "0300" else {}),
        }
        for name, text in files.items():
            (folder / name).write_text(text + "\n")
        _link(self.folder(address), folder)
        if driver:
            _link(self.root / "bus/pci/drivers" / driver / address, folder)
            _link(folder / "driver", self.root / "bus/pci/drivers" / driver)
        if group is not None:
            _link(self.root / f"kernel/iommu_groups/{group}/devices" / address, folder)
            _link(folder / "iommu_group", self.root / f"kernel/iommu_groups/{group}")
        if parent:
            parent_folder = self.folder(parent).resolve()
            _link(folder / "physfn", parent_folder)
            _link(parent_folder / f"virtfn{len(list(parent_folder.glob('virtfn*')))}", folder)

    def add_card(
        self, slot: str, model: str, group: int | None, driver: str | None = "vfio-pci", numa_node: int = 0
    ) -> None:
        """All functions of a card, in a slot such as 0000:3b:00."""
        card = profile(model)
        for function, device in enumerate(card.devices):
            bars = [] if function else [16, 0, card.bar_mib, 0, 32]
            bound_to = "snd_hda_intel" if function and driver not in (None, "vfio-pci") else driver
            self.add(f"{slot}.{function}", device, group, bound_to, bars, numa_node)

    def add_server(self, cards: Sequence[str], iommu: bool = True, memory_gib: int = 2048) -> None:
        """BMC video, a NIC, a disk, and the cards from 0000:31:00.0 on, each in a group with its root port."""

        def group(number: int) -> int | None:
            return number if iommu else None

        self.add("0000:03:00.0", BMC_VIDEO, group(1), "ast", [16], boot_vga=True)
        self.add("0000:04:00.0", NIC, group(2), "mlx5_core", [32])
        self.add("0000:05:00.0", NVME, group(3), "nvme")
        for index, model in enumerate(cards):
            self.add(f"0000:30:{index // 8:02x}.{index % 8}", ROOT_PORT, group(10 + index), "pcieport")
            self.add_card(f"0000:{0x31 + index:02x}:00", model, group(10 + index))
        node = self.root / "devices/system/node/node0"
        node.mkdir(parents=True)
        (node / "meminfo").write_text(f"Node 0 MemTotal:       {memory_gib * MIB} kB\n")

    def device(self, address: str) -> PciDevice:
        vendor, device, pci_class, subsystem = (
            (self.folder(address) / name).read_text()[2:6] for name in ("vendor", "device", "class", "subsystem_device")
        )
        return PciDevice(vendor, device, pci_class, subsystem)


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target.absolute())


def _resource_table(bars_mib: Sequence[int]) -> str:
    lines = []
    for index, size in enumerate([*bars_mib, *[0] * 13][:13]):
        start = (index + 1) << 42
        fields = (start, start + size * MIB - 1, 0x14220C) if size else (0, 0, 0)
        lines.append(" ".join(f"0x{field:016x}" for field in fields))
    return "\n".join(lines)
