"""Which of the hypervisor's devices a guest means by a PCI address of its own."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Collection, Sequence

from ...errors import GpuFleetError
from .domain import PCI_HOSTDEVS, attribute, source_address


def _place(device: ET.Element) -> tuple[int, int, int] | None:
    """What libvirt calls its bus is the index of the controller that it is plugged into."""
    address = device.find("address[@type='pci']")
    if address is None:
        return None
    controller, slot, function = (int(address.get(part, "0"), 0) for part in ("bus", "slot", "function"))
    return controller, slot, function


def _bus_numbers(root: ET.Element) -> dict[int, int]:
    """By controller. The firmware counts depth first, by slot and function; an expander bus brings its own number."""
    numbers, plugged_in = {0: 0}, defaultdict(list)
    for controller in root.iterfind("devices/controller[@type='pci']"):
        index, model, place = int(controller.get("index", "0")), controller.get("model"), _place(controller)
        if model == "pcie-expander-bus" and (number := attribute(controller, "target", "busNr")):
            numbers[index] = int(number)
        elif place and model not in ("pcie-expander-bus", "pci-expander-bus"):
            plugged_in[place[0]].append((place, index))

    def number_below(parent: int) -> int:
        last = numbers[parent]
        for _, index in sorted(plugged_in[parent]):
            numbers[index] = last + 1
            last = number_below(index)
        return last

    for top in list(numbers):
        number_below(top)
    return numbers


def guest_addresses(root: ET.Element) -> dict[str, str]:
    """By the host's address, of the host devices whose place the domain's XML tells."""
    numbers, found = _bus_numbers(root), {}
    for hostdev in root.iterfind(PCI_HOSTDEVS):
        source, place = source_address(hostdev), _place(hostdev)
        if source and place and place[0] in numbers:
            found[source] = f"0000:{numbers[place[0]]:02x}:{place[1]:02x}.{place[2]:x}"
    return found


def cards_meant(root: ET.Element, cards: Sequence[str], seen: Collection[str], bad: Sequence[str]) -> list[str]:
    """The one of the VM's `cards` for each guest address in `bad`. An empty one is a card that the guest has lost.

    `seen` has the addresses of all GPUs that the guest reports. The XML is believed only if it explains them all.
    """
    seen = {*seen, *bad} - {""}
    if len(cards) == len(bad) == 1 and len(seen) <= 1:
        return list(cards)
    placed = {guest: host for host, guest in guest_addresses(root).items() if host in cards}
    lost = [host for guest, host in placed.items() if guest not in seen]
    if len(placed) != len(cards):
        doubt = "the domain's XML does not say where the guest finds each"
    elif not seen <= placed.keys() or len(lost) != list(bad).count(""):
        reported = ", ".join(sorted(seen)) or "no address"
        doubt = f"the guest reports GPUs at {reported}, and the domain's XML puts them at {', '.join(sorted(placed))}"
    else:
        return [placed[guest] if guest else lost.pop(0) for guest in bad]
    raise GpuFleetError(
        f"It is not certain which of its cards ({', '.join(cards)}) is the bad one: {doubt}. "
        f"Compare `virsh dumpxml {root.findtext('name')}` with `lspci` on the node."
    )
