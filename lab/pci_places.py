"""Plugs a q35 domain's host devices into root ports before `virsh define` reads it, as libvirt's QEMU driver does.

Each function without a place gets the first free port, and ports are added as needed, eight to a slot. It runs with
virsh's arguments, and needs only the standard library.
"""

from __future__ import annotations

import itertools
import shlex
import sys
import xml.etree.ElementTree as ET

# The network card, the USB controller and the disk come first.
FIRST_FREE_PORT = 4


def _plug_in(device: ET.Element, bus: int, slot: int = 0, function: int = 0) -> None:
    ET.SubElement(device, "address", type="pci", domain="0", bus=hex(bus), slot=hex(slot), function=hex(function))


def give_places(devices: ET.Element) -> None:
    taken = {int(address.attrib["bus"], 16) for address in devices.iterfind("*/address[@type='pci']")}
    free = (port for port in itertools.count(FIRST_FREE_PORT) if port not in taken)
    for hostdev in devices.iterfind("hostdev[@type='pci']"):
        if hostdev.find("address") is None:
            _plug_in(hostdev, port := next(free))
            taken.add(port)
    for index in range(1, max(taken, default=0) + 1):
        if devices.find(f"controller[@type='pci'][@index='{index}']") is None:
            controller = ET.SubElement(devices, "controller", type="pci", index=str(index), model="pcie-root-port")
            _plug_in(controller, 0, 2 + (index - 1) // 8, (index - 1) % 8)


def main() -> None:
    words = shlex.split(" ".join(sys.argv[1:]))
    for file in (word for command, word in itertools.pairwise(words) if command == "define"):
        prefixes = ET.iterparse(file, ["start-ns"])
        for _, (prefix, namespace) in prefixes:
            ET.register_namespace(prefix, namespace)
        domain = ET.parse(file)
        devices = domain.find("devices")
        if devices is not None and domain.find("os/type[@machine='q35']") is not None:
            give_places(devices)
            domain.write(file, encoding="unicode")


if __name__ == "__main__":
    main()
