"""From the guest's address of a card to the hypervisor's."""

import xml.etree.ElementTree as ET

import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.machines.libvirt.guest_pci import cards_meant

A, B = CARDS = ["0000:31:00.0", "0000:32:00.0"]


def at(bus):
    return f"0000:{bus:02x}:00.0"


def controller(index, parent, slot, model="pcie-root-port", target=""):
    address = f"<address type='pci' bus='{parent:#x}' slot='{slot:#x}' function='0x0'/>"
    return f"<controller type='pci' index='{index}' model='{model}'>{target}{address}</controller>"


def domain(controllers, *ports):
    hostdevs = [
        f"<hostdev type='pci'><source><address bus='{bus:#x}'/></source>"
        + (f"<address type='pci' bus='{port:#x}' slot='0x00'/>" if port else "")
        + "</hostdev>"
        for bus, port in zip((0x31, 0x32), ports, strict=True)
    ]
    return ET.fromstring(f"<domain><name>vm</name><devices>{''.join([*controllers, *hostdevs])}</devices></domain>")


PORTS = [controller(index, 0, index + 1) for index in (1, 2, 3)]
BRIDGE = controller(4, 1, 0, "pcie-to-pci-bridge")
EXPANDER = [controller(4, 0, 9, "pcie-expander-bus", "<target busNr='128'/>"), controller(5, 4, 0)]


@pytest.mark.parametrize(
    ("root", "seen", "bad", "meant"),
    [
        (domain(PORTS, 2, 3), [2, 3], at(3), B),
        (domain(PORTS, 3, 2), [2, 3], at(3), A),
        (domain([*PORTS, BRIDGE], 2, 3), [3, 4], at(3), A),
        (domain([*PORTS, *EXPANDER], 5, 3), [3, 129], at(129), A),
        (domain(PORTS, 2, 3), [2], "", B),
    ],
    ids=["in order", "out of order", "a bridge shifts the numbers", "on an expander bus", "lost by the guest"],
)
def test_the_bad_card_is_found_by_the_firmwares_numbering(root, seen, bad, meant):
    assert cards_meant(root, CARDS, list(map(at, seen)), [bad]) == [meant]


@pytest.mark.parametrize(
    ("root", "seen", "bad", "doubt"),
    [
        (domain(PORTS, 2, 3), [3, 4], at(3), "the guest reports GPUs at"),
        (domain(PORTS, 2, 3), [3], at(3), "the guest reports GPUs at"),
        (domain(PORTS, 2, 3), [], "", "the guest reports GPUs at no address"),
        (domain(PORTS, 2, None), [2, 3], at(3), "does not say where"),
    ],
)
def test_any_doubt_is_a_refusal(root, seen, bad, doubt):
    with pytest.raises(GpuFleetError, match=doubt):
        cards_meant(root, CARDS, list(map(at, seen)), [bad])


def test_a_vms_only_card_needs_no_address():
    assert cards_meant(domain([], None, None), [A], [at(9)], [at(9)]) == [A]
