"""What the engine holds before any VM is made: a cluster, its hosts and their devices, a network and templates."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from collections.abc import Iterator, Mapping, Sequence

from lab.hardware import NIC, ROOT_PORT, profile
from lab.nodes import PciDevice
from lab.servers.ovirt_xml import API, element, reference

BLANK = "00000000-0000-0000-0000-000000000000"
# The installer's templates have a network card; one made by hand often has none.
TEMPLATE, TEMPLATE_WITH_NIC = "rhcos", "rhcos-with-nic"
GIB = 2**30


def _device(slot: str, function: int, device: PciDevice, group: int, driver: str) -> ET.Element:
    name = f"pci_0000_{slot}_{function}"
    ids = {"vendor": {"id": f"0x{device.vendor}"}, "product": {"id": f"0x{device.device}"}}
    return element(
        "host_device", id=name.encode().hex(), name=name, capability="pci", driver=driver, iommu_group=group, **ids
    )


def _devices(cards: Sequence[str]) -> Iterator[ET.Element]:
    yield element("host_device", id=b"computer".hex(), name="computer", capability="system")
    yield _device("04_00", 0, NIC, 2, "mlx5_core")
    for index, card in enumerate(cards):
        yield _device(f"30_{index:02x}", 0, ROOT_PORT, 10 + index, "pcieport")
        for function, device in enumerate(profile(card).devices):
            yield _device(f"{0x31 + index:02x}_00", function, device, 10 + index, "pci-stub")


def _template(identity: str, name: str) -> ET.Element:
    link = element("link", rel="diskattachments", href=f"{API}/templates/{identity}/diskattachments")
    return element("template", link, **reference("templates", identity), name=name, version={"version_number": 1})


def collections(cards: Mapping[str, Sequence[str]]) -> dict[str, list[ET.Element]]:
    """By path."""
    networks = element("link", rel="networks", href=f"{API}/clusters/cluster-1/networks")
    data_center = reference("datacenters", "dc-1")
    found = {
        "datacenters": [element("data_center", **data_center, name="Default")],
        "clusters": [
            element("cluster", networks, **reference("clusters", "cluster-1"), name="Default", data_center=data_center)
        ],
        "clusters/cluster-1/networks": [element("network", id="network-1", name="ovirtmgmt")],
        "vnicprofiles": [element("vnic_profile", id="profile-1", name="ovirtmgmt", network={"id": "network-1"})],
        "storagedomains": [element("storage_domain", id="domain-1", name="data")],
        "templates": [_template(BLANK, "Blank"), *(_template(name, name) for name in (TEMPLATE, TEMPLATE_WITH_NIC))],
        "hosts": [],
        "disks": [],
        "vms": [],
    }
    for template in (BLANK, TEMPLATE, TEMPLATE_WITH_NIC):
        attachment = element("disk_attachment", id="image-1", bootable=True, disk={"id": "image-1"})
        found[f"templates/{template}/diskattachments"] = [] if template == BLANK else [attachment]
        found[f"templates/{template}/nics"] = [element("nic", id="nic-0", name="nic1")] * (
            template == TEMPLATE_WITH_NIC
        )
    for number, (name, own_cards) in enumerate(cards.items()):
        host = reference("hosts", f"host-{number}")
        facts = {"status": "up", "memory": 512 * GIB, "device_passthrough": {"enabled": True}}
        names = {"name": name.partition(".")[0], "address": name}
        found["hosts"].append(element("host", **host, **names, **facts, cluster=reference("clusters", "cluster-1")))
        found[f"hosts/{host['id']}/devices"] = list(_devices(own_cards))
    return found
