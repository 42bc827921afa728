"""libvirt's QEMU driver judges a domain where the test driver only parses it."""

import xml.etree.ElementTree as ET

import pytest

from lab.hardware import NVSWITCH
from lab.sandbox import Sandbox
from lab.servers.libvirt import QemuHypervisor
from plugins.module_utils.machines.libvirt.guest_pci import guest_addresses
from tests.integration.hardware.machines import IGNITION, call, held_by, only, vm

pytestmark = pytest.mark.deep

SWITCHES = [f"0000:{bus:02x}:00.0" for bus in range(0x70, 0x74)]
KINDS = {
    "one small card": ({"model": "T4"}, 1, 32),
    "cards with audio functions": ({"model": "L40S", "count": 2}, 4, 512),
    "a whole HGX board": ({"model": "H100", "count": 8}, 12, 4096),
    "an AMD accelerator": ({"model": "MI300X"}, 1, 512),
}


@pytest.fixture(scope="module")
def host():
    with Sandbox.temporary() as sandbox:
        hypervisor = QemuHypervisor(sandbox, "kvm")
        hypervisor.start(["T4", "L40S", "L40S", "MI300X", *["H100 SXM"] * 8])
        for address in SWITCHES:
            hypervisor.sysfs.add(address, NVSWITCH, group=70, bars_mib=[32])
        yield hypervisor


@pytest.mark.parametrize(("gpus", "functions", "window_gib"), KINDS.values(), ids=KINDS)
def test_each_kind_of_domain_is_defined_and_undefined(host, gpus, functions, window_gib):
    wanted = [vm(1, gpus, state="stopped")]
    assert only(call(host, wanted, ignition=IGNITION))["reason"] == ""
    xml = host.virsh("dumpxml", "gpu-1")
    assert len(held_by(host, "gpu-1")) == functions
    root = ET.fromstring(xml)
    ports = [f"0000:{address.get('bus')[2:]}:00.0" for address in root.iterfind("devices/hostdev/address")]
    assert guest_addresses(root) == dict(zip(held_by(host, "gpu-1"), ports, strict=True))
    assert "pc-q35" in xml and "<feature enabled='no' name='secure-boot'/>" in xml
    assert f"name=opt/ovmf/X-PciMmio64Mb,string={window_gib * 1024}'" in xml
    assert not call(host, wanted, ignition=IGNITION)["changed"]
    assert only(call(host, [vm(1, state="absent", delete_disk=True)]))["reason"] == ""
    assert host.virsh("list", "--all", "--name").split() == []


def test_an_edited_domain_is_accepted(host):
    only(call(host, [vm(2, {"model": "T4"}, state="stopped")]))
    assert only(call(host, [vm(2, cpus=2, state="stopped")]))["reason"] == ""
    assert held_by(host, "gpu-2") == ["0000:32:00.0", "0000:32:00.1"]
    assert host.virsh("dumpxml", "gpu-2").count("X-PciMmio64Mb,string=262144") == 1
    assert only(call(host, [vm(2, state="absent")]))["ok"]


def test_the_domain_starts_once_its_made_up_card_is_out(host):
    only(call(host, [vm(3, {"model": "T4"}, state="stopped", cpus=1, memory_mib=256)], ignition=IGNITION))
    domain = ET.fromstring(host.virsh("dumpxml", "gpu-3"))
    # A user's libvirtd may not plug into a bridge, and not every machine has KVM.
    for device in [*domain.iterfind("devices/hostdev"), *domain.iterfind("devices/interface")]:
        domain.find("devices").remove(device)
    domain.set("type", "qemu")
    domain.find("cpu").attrib = {"mode": "maximum"}
    (host.folder / "without-card.xml").write_bytes(ET.tostring(domain))
    host.virsh("define", str(host.folder / "without-card.xml"))
    try:
        host.virsh("start", "gpu-3")
        assert [guest.ignition for guest in host.running_guests()] == [IGNITION]
    finally:
        removed = call(host, [vm(3, state="absent")], shutdown_timeout=0)
    assert only(removed)["ok"] and "was powered off" in str(removed["warnings"])
