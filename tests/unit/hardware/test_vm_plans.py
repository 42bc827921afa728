import xml.etree.ElementTree as ET

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.hardware import NVSWITCH, Sysfs
from lab.nodes import PciDevice
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.cards import find_cards
from plugins.module_utils.gpu.catalogue import Catalogue
from plugins.module_utils.gpu.pci import host_memory_mib, read_bus
from plugins.module_utils.machines.allocation import Pool
from plugins.module_utils.machines.libvirt.definition import definition, new_domain
from plugins.module_utils.machines.libvirt.domain import QEMU_NAMESPACE, Domain, Platform, read_platform
from plugins.module_utils.machines.libvirt.plan import Planner
from plugins.module_utils.machines.libvirt.virsh import Virsh
from plugins.module_utils.machines.vm_request import read_specs

X86, ARM = Platform("x86_64", "kvm"), Platform("aarch64", "kvm")


@pytest.fixture
def sysfs(tmp_path):
    return Sysfs(tmp_path)


def at(bus):
    return f"0000:{bus:02x}:00.0"


def plans(sysfs, *requests, domains=(), allow_boot_console=False, **more):
    bus = read_bus(sysfs.root)
    entries = [
        {"name": f"vm-{number}", "mac": f"52:54:00:00:00:{number:02x}", "gpus": gpus, **more}
        for number, gpus in enumerate(requests)
    ]
    specs, refusals = read_specs(entries, None, None)
    assert not refusals
    pool = Pool(bus, find_cards(bus, Catalogue()), domains, allow_boot_console)
    return sorted(Planner(pool, domains, host_memory_mib(sysfs.root)).plan(specs), key=lambda plan: plan.spec.name)


def picked(plan):
    assert plan.refusal is None
    return [card.address for card in plan.cards]


def defined(plan, platform=X86):
    base = plan.domain or new_domain(plan.spec.name, platform, "/disk", None)
    return Domain(ET.fromstring(definition(base, plan.spec, plan.devices, plan.given_up, platform)))


def test_cards_set_aside_for_vms_and_on_one_numa_node_come_first(sysfs):
    for bus, driver, numa_node in [(1, "nvidia", 0), (2, "vfio-pci", 0), (3, "vfio-pci", 1), (4, "vfio-pci", 1)]:
        sysfs.add_card(at(bus)[:-2], "T4", bus, driver, numa_node)
    pair, second, last = plans(sysfs, {"model": "T4", "count": 2}, {"model": "T4"}, {"model": "T4"})
    assert [picked(pair), picked(second), picked(last)] == [[at(3), at(4)], [at(2)], [at(1)]]
    assert not second.warnings and "host's driver nvidia" in last.warnings[0]


def test_gpus_in_one_iommu_group_go_together_or_not_at_all(sysfs):
    for bus, group in [(1, 1), (2, 2), (3, 2)]:
        sysfs.add_card(at(bus)[:-2], "T4", group)
    assert picked(plans(sysfs, {"model": "T4", "count": 2})[0]) == [at(2), at(3)]
    assert "all or none" in plans(sysfs, {"model": "T4"}, {"model": "T4"})[1].refusal
    assert "must take both" in plans(sysfs, [at(3)])[0].refusal


def test_a_request_that_fits_no_card_or_two_models_says_what_there_is(sysfs):
    sysfs.add_server(["H100-PCIe", "H100-NVL", "H200", "H200-NVL"])
    vague, exact, wrong, stray = plans(sysfs, {"model": "H100"}, {"model": "H200"}, {"model": "L40S"}, [at(4)])
    assert "fits H100-NVL and H100-PCIe" in vague.refusal and picked(exact) == [at(0x33)]
    assert "H100-PCIe at 0000:31:00.0" in wrong.refusal and "no GPU at 0000:04:00.0" in stray.refusal


def test_the_boot_console_is_taken_only_when_allowed(sysfs):
    sysfs.add(at(1), PciDevice("10de", "1eb8", "0302"), 1, boot_vga=True)
    assert "boot console" in plans(sysfs, [at(1)])[0].refusal
    assert picked(plans(sysfs, [at(1)], allow_boot_console=True)[0]) == [at(1)]


@pytest.mark.parametrize(
    "holding",
    [
        "<devices><interface type='hostdev'><source><address bus='1' slot='0'/></source></interface></devices>",
        f"<commandline xmlns='{QEMU_NAMESPACE}'><arg value='vfio-pci,host=01:00.0,x-vga=on'/></commandline>",
    ],
)
def test_a_card_held_in_a_less_usual_way_is_held(sysfs, holding):
    sysfs.add_card(at(1)[:-2], "T4", 1)
    other = Domain(ET.fromstring(f"<domain><name>render</name>{holding}</domain>"))
    assert "held by the stopped domain render" in plans(sysfs, {"model": "T4"}, domains=[other])[0].refusal


def test_nvswitches_go_only_with_the_whole_board(sysfs):
    sysfs.add_server(["A100-SXM4-80GB"] * 4)
    sysfs.add(at(0x70), NVSWITCH, 70, "nvidia-nvswitch")
    (whole,), (part,) = (plans(sysfs, {"model": "A100", "count": count}) for count in (4, 3))
    assert whole.devices[-1].address == at(0x70) and not whole.warnings
    assert len(part.devices) == 3 and "only part of an HGX board" in part.warnings[0]


def add_nvlink_bridge(sysfs):
    """A ConnectX-7 of four functions, of which two say in their product data that they manage the switches."""
    for function in range(4):
        address = f"0000:70:00.{function}"
        sysfs.add(address, PciDevice("15b3", "1021", "0207"), 70 + function, "mlx5_core")
        (sysfs.folder(address) / "vpd").write_bytes(b"\x82\x90VA\x0b" + b"SMDL=SW_MNG" * (function < 2))


@pytest.mark.parametrize("model", ["B200", "B300-SXM6-AC"])
def test_a_whole_blackwell_board_gets_its_nvlink_bridge_or_is_refused(sysfs, model):
    sysfs.add_server([model] * 8)
    assert "SW_MNG" in plans(sysfs, {"model": model, "count": 8})[0].refusal
    add_nvlink_bridge(sysfs)
    (whole,), (part,) = (plans(sysfs, {"model": model, "count": count}) for count in (8, 4))
    assert [device.address for device in whole.devices[8:]] == [f"0000:70:00.{function}" for function in range(4)]
    assert len(part.devices) == 4 and "only part of an HGX board" in part.warnings[0]

    whole.devices = whole.devices[:8]
    [repair] = plans(sysfs, {"model": model, "count": 8}, domains=[defined(whole)])
    assert "0000:70:00.0 is not attached" in repair.differences and len(repair.devices) == 12


def test_pinned_memory_is_not_overcommitted(sysfs):
    sysfs.add_server(["T4", "T4"], memory_gib=48)
    first, second = plans(sysfs, {"model": "T4"}, {"model": "T4"})
    assert picked(first) and "do not fit" in second.refusal


def test_a_vm_keeps_its_card_when_it_grows_and_replaces_one_that_has_left_the_host(sysfs):
    sysfs.add_server(["T4"] * 3)
    domain = defined(plans(sysfs, [at(0x33)])[0])
    assert picked(plans(sysfs, {"model": "T4", "count": 2}, domains=[domain])[0]) == [at(0x31), at(0x33)]
    sysfs.folder(at(0x33)).unlink()
    assert defined(plans(sysfs, {"model": "T4"}, domains=[domain])[0]).held == {at(0x31)}
    assert "None of its cards" in plans(sysfs, None, domains=[domain])[0].refusal


def test_a_clone_or_a_domain_of_a_later_release_is_refused(sysfs):
    sysfs.add_server(["T4"])
    for attribute, value, cause in [("name", "original", "did not make"), ("version", "2", "Upgrade the collection")]:
        domain = defined(plans(sysfs, {"model": "T4"})[0])
        domain.mark.set(attribute, value)
        assert cause in plans(sysfs, {"model": "T4"}, domains=[domain])[0].refusal


@pytest.mark.parametrize(("count", "hole"), [(1, None), (2, str(2**31))])
def test_an_arm_vm_is_a_virt_machine_whose_window_is_libvirts_own(sysfs, count, hole):
    sysfs.add_server(["GB200"] * 2)
    root = defined(plans(sysfs, [at(0x31 + index) for index in range(count)])[0], ARM).config
    assert root.find("os/type").attrib == {"arch": "aarch64", "machine": "virt"}
    assert root.find("features/apic") is None and b"ovmf" not in ET.tostring(root)
    assert root.findtext("devices/controller/pcihole64") == hole


def test_kvm_and_qemus_user_come_from_the_capabilities():
    capabilities = """<capabilities><host><cpu><arch>aarch64</arch></cpu>
      <secmodel><model>selinux</model><baselabel type='kvm'>system_u:system_r:svirt_t:s0</baselabel></secmodel>
      <secmodel><model>dac</model><baselabel type='kvm'>+107:+108</baselabel></secmodel></host>
      <guest><os_type>hvm</os_type><arch name='aarch64'><domain type='qemu'/><domain type='kvm'/></arch></guest>
    </capabilities>"""
    assert read_platform(ET.fromstring(capabilities)) == Platform("aarch64", "kvm", (107, 108))


def test_a_uri_of_another_machine_is_refused_before_any_connection():
    with pytest.raises(GpuFleetError, match="delegate_to"):
        Virsh("qemu+ssh://kvm-2.example.com/system")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"memory_mib": "32G"}, "memory_mib must be a whole number"),
        ({"cpus": 0}, "cpus must be a whole number"),
        ({"state": "gone"}, "state must be one of"),
        ({"name": "12"}, "id or UUID"),
        ({"name": "a<b"}, "letters, digits"),
        ({"mac": 41135085296}, "in quotes"),
    ],
)
def test_a_bad_entry_is_refused_alone(entry, cause):
    specs, refusals = read_specs([{"name": "bad", **entry}, {"name": " good ", "state": "Absent"}], None, None)
    assert [(spec.name, spec.state) for spec in specs] == [("good", "absent")]
    assert cause in "".join(refusals.values())


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    sysfs = Sysfs(tmp_path_factory.mktemp("sys"))
    for bus, group in enumerate([1, 1, 2, 3, 3, 3, 4]):
        sysfs.add_card(at(bus)[:-2], "T4", group, numa_node=bus // 3)
    return sysfs


BY_MODEL = st.builds(lambda count: {"model": "T4", "count": count}, st.integers(1, 4))
BY_ADDRESS = st.lists(st.integers(0, 6).map(at), min_size=1, max_size=3, unique=True)


@given(st.lists(BY_MODEL | BY_ADDRESS, max_size=5))
def test_no_two_vms_ever_share_an_iommu_group(grouped, requests):
    accepted = [plan for plan in plans(grouped, *requests) if not plan.refusal]
    groups = [group for plan in accepted for group in {device.iommu_group for device in plan.devices}]
    assert len(groups) == len(set(groups))
    assert all(len(plan.devices) == plan.spec.gpus.count for plan in accepted)


def test_a_data_disk_that_comes_first_is_not_taken_for_ours():
    def disk_among(*files):
        disks = "".join(f"<disk device='disk'><source file='{file}'/></disk>" for file in files)
        return Domain(ET.fromstring(f"<domain><name>gpu-1</name><devices>{disks}</devices></domain>")).disk

    assert disk_among("/data/models.qcow2", "/images/gpu-1.qcow2") == "/images/gpu-1.qcow2"
    assert disk_among("/data/old-gpu-1.qcow2") is None
