import json
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest

from lab.hardware import BMC_VIDEO, NIC, NVME, NVSWITCH, ROOT_PORT, Sysfs
from lab.nodes import PciDevice
from plugins.module_utils.gpu.facts import gather

SLOT = "0000:3b:00"
CARD = f"{SLOT}.0"
A100 = PciDevice("10de", "20b0", "0302")


@pytest.fixture
def sysfs(tmp_path):
    return Sysfs(tmp_path)


@pytest.fixture
def tool(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install


def facts(sysfs, **options):
    defaults = {"pci_ids": None, "vendor_tools": False, "tool_timeout": 60, "catalogue": []}
    return gather({"sysfs_root": str(sysfs.root), **defaults, **options})


def gpus(sysfs, **options):
    return facts(sysfs, **options)["ansible_facts"]["gpus"]


def test_lookalikes_are_not_gpus(sysfs):
    lookalikes = [
        *(BMC_VIDEO, NVSWITCH, NIC),
        PciDevice("102b", "0536", "0300"),  # Matrox BMC
        PciDevice("1002", "515e", "0300"),  # ATI ES1000
        PciDevice("10de", "22ce", "0604"),  # the vendors' bridges
        PciDevice("1002", "1501", "0604"),
        PciDevice("10de", "0057", "0680"),  # nForce Ethernet
        PciDevice("1da3", "1020", "1200"),  # Gaudi
        PciDevice("8086", "7d1d", "1200"),  # Intel NPU
    ]
    for bus, device in enumerate(lookalikes):
        sysfs.add(f"0000:{bus:02x}:00.0", device)
    sysfs.add("10001:80:05.0", NVME)
    assert facts(sysfs) == {"ansible_facts": {"gpus": [], "gpu_nvswitches": ["0000:01:00.0"]}, "warnings": []}

    sysfs.add("0001:00:00.0", PciDevice("8086", "0bd5", "0380"))
    sysfs.add_card("0000:c1:00", "MI300X", None)
    assert [(gpu["address"], gpu["vendor"]) for gpu in gpus(sysfs)] == [
        ("0000:c1:00.0", "amd"),
        ("0001:00:00.0", "intel"),
    ]


def test_a_card_with_its_functions_and_a_bridge_is_ready(sysfs):
    sysfs.add_card(SLOT, "L40S", 7, "nvidia", numa_node=1)
    sysfs.add(f"{SLOT}.2", PciDevice("10de", "1ad6", "0c03"), 7, "xhci_hcd")
    sysfs.add("0000:3a:00.0", ROOT_PORT, 7, "shpchp")
    (gpu,) = gpus(sysfs)
    assert gpu["functions"] == [CARD, f"{SLOT}.1", f"{SLOT}.2"]
    assert (gpu["model"], gpu["driver"], gpu["iommu_group"], gpu["numa_node"]) == ("L40S", "nvidia", 7, 1)
    assert gpu["bars"][1] == {"index": 2, "bytes": 64 * 2**30}
    assert gpu["passthrough"] == {"ready": True, "problems": []}


def test_each_obstacle_to_passthrough_is_named(sysfs):
    sysfs.add(CARD, A100, 0, boot_vga=True)
    sysfs.add("0000:3c:00.0", NIC, 0, "mlx5_core")
    sysfs.add("0000:3d:00.0", NVME, 0, "nvme")
    sysfs.add("0000:3e:00.0", NIC, 0, "vfio-pci")
    sysfs.add("0000:af:00.0", A100)
    crowded, without_iommu = (gpu["passthrough"] for gpu in gpus(sysfs))
    causes = ["NIC 0000:3c:00.0", "disk controller 0000:3d:00.0", "boot console"]
    assert all(cause in problem for cause, problem in zip(causes, crowded["problems"], strict=True))
    assert not without_iommu["ready"] and "no IOMMU group" in without_iommu["problems"][0]


def test_virtual_functions_are_listed_under_their_parent_and_do_not_travel(sysfs):
    sysfs.add(CARD, A100, 7, "nvidia")
    virtual = [f"{SLOT}.4", "0000:3b:01.0"]
    for group, address in enumerate(virtual, start=8):
        sysfs.add(address, A100, group, "nvidia", parent=CARD)
    (gpu,) = gpus(sysfs)
    assert (gpu["functions"], gpu["virtual_functions"]) == ([CARD], virtual)
    assert "sriov_numvfs" in gpu["passthrough"]["problems"][0]


def test_an_unknown_card_is_named_from_pci_ids_or_by_its_ids(sysfs, tmp_path):
    names = tmp_path / "pci.ids"
    names.write_bytes(
        b"\xef\xbb\xbf# \xff\r\n1002  AMD\r\n\t26b1  Another vendor's\r\n\t26ff  Another vendor's\r\n10de  NVIDIA\r\n"
        b"# a comment\r\n\t\t26b1 0001  A subsystem\r\n\t26b1  AD102GL [RTX 6000 Ada Generation]\r\n"
    )
    sysfs.add(CARD, PciDevice("10de", "26b1", "0300"))
    sysfs.add("0000:af:00.0", PciDevice("10de", "26ff", "0302"))
    assert [gpu["model"] for gpu in gpus(sysfs, pci_ids=str(names))] == ["RTX 6000 Ada Generation", "10de:26ff"]


def test_missing_and_damaged_attributes_do_not_stop_the_scan(sysfs):
    sysfs.add(CARD, A100)
    sysfs.add("0000:af:00.0", A100)
    (sysfs.folder(CARD) / "numa_node").unlink()
    (sysfs.folder(CARD) / "resource").write_text("rubbish\n")
    (sysfs.folder("0000:af:00.0") / "class").write_bytes(b"\xff")
    assert [(gpu["numa_node"], gpu["bars"]) for gpu in gpus(sysfs)] == [(None, [])]
    assert "0000:af:00.0 could not be read" in facts(sysfs)["warnings"][0]


def details(result):
    keys = ("uuid", "memory_mib", "driver_version", "mig_mode")
    return [tuple(gpu[key] for key in keys) for gpu in result["ansible_facts"]["gpus"]]


def test_nvidia_smi_adds_what_it_knows_even_when_one_card_has_failed(sysfs, tool):
    for address in (CARD, "000f:01:00.0", "000f:02:00.0"):
        sysfs.add(address, A100)
    rows = [
        "0000000F:01:00.0, GPU-b, [N/A], 580.82.07, [Insufficient Permissions]",
        "Unable to determine the device handle for GPU000F:02:00.0: Unknown Error",
        "00000000:3B:00.0, GPU-a, 40960 MiB, 580.82.07, Enabled",
    ]
    tool("nvidia-smi", "printf '{}'; exit 15".format("\\r\\n".join(rows)))
    result = facts(sysfs, vendor_tools=True)
    assert details(result) == [
        ("GPU-a", 40960, "580.82.07", "enabled"),
        ("GPU-b", None, "580.82.07", None),
        (None,) * 4,
    ]
    assert "Unable to determine" in result["warnings"][0]


def test_a_real_h200_is_read_as_its_own_report_describes_it(sysfs, tool):
    """Recorded in a VM with the card passed through. The serial number, UUID and PDI are zeroed."""
    recorded = Path(__file__).with_name("real_h200")
    sysfs.add("0000:00:06.0", PciDevice("10de", "2335", "0302", "18bf"), None, "nvidia", [16, 0, 262144, 0, 32])
    tool("nvidia-smi", f"cat '{recorded}/nvidia-smi-query-gpu.csv'")
    [gpu] = gpus(sysfs, vendor_tools=True)
    assert json.loads((recorded / "gpu_facts.json").read_text())["gpus"][0].items() <= gpu.items()
    report = ElementTree.parse(recorded / "nvidia-smi-q-x.xml")
    assert [report.findtext(f"gpu/{path}") for path in ("product_name", "fb_memory_usage/total", "uuid")] == [
        f"NVIDIA {gpu['model']}",
        f"{gpu['memory_mib']} MiB",
        gpu["uuid"],
    ]


def as_in_rocm_6_0(entries):
    return [entries[0] | {"driver": {"driver_version": "6.10.5"}, "vram": {"vram_size_mb": 196592}}]


@pytest.mark.parametrize("wrap", [lambda entries: entries, lambda entries: {"gpu_data": entries}, as_in_rocm_6_0])
def test_amd_smi_adds_what_it_knows(sysfs, tool, wrap):
    sysfs.add_card(SLOT, "MI300X", 7, "amdgpu")
    listing = [{"gpu": 0, "bdf": CARD, "uuid": "a1ff74a1"}]
    static = [
        {"bus": {"bdf": CARD}, "driver": {"version": "6.10.5"}, "vram": {"size": {"value": 196592, "unit": "MB"}}}
    ]
    answers = f"list) echo '{json.dumps(listing)}';; static) echo '{json.dumps(wrap(static))}';;"
    tool("amd-smi", f"echo 'WARNING: not in the group [render]'; case $1 in {answers} esac")
    result = facts(sysfs, vendor_tools=True)
    assert (details(result), result["warnings"]) == ([("a1ff74a1", 196592, "6.10.5", None)], [])


@pytest.mark.parametrize("name", ["nvidia-smi", "amd-smi"])
@pytest.mark.parametrize(
    ("script", "timeout", "said"),
    [
        ("echo no driver >&2; exit 9", 60, "no driver"),
        ("echo '{oops'", 60, "oops"),
        ("[ $1 = static ] && echo '[]' || echo oops", 60, "oops"),
        ("[ $1 = list -o $1 = static ] && echo '[]'; exit 0", 60, "listed no GPU"),
        ("sleep 600 & wait", 0.2, "timed out"),
    ],
)
def test_a_failing_or_hanging_tool_is_a_warning(sysfs, tool, name, script, timeout, said):
    sysfs.add_card(SLOT, "T4" if name == "nvidia-smi" else "MI210", 7)
    tool(name, script)
    result = facts(sysfs, vendor_tools=True, tool_timeout=timeout)
    (warning,) = result["warnings"]
    assert warning.startswith(name) and said in warning and details(result) == [(None,) * 4]


def test_a_card_that_would_take_the_boot_console_with_it_is_not_ready(sysfs):
    sysfs.add(CARD, A100, 7, boot_vga=True)
    sysfs.add("0000:3c:00.0", A100, 7)
    (problem,) = gpus(sysfs)[1]["passthrough"]["problems"]
    assert CARD in problem and "boot console" in problem


def test_a_gpu_whose_device_id_cannot_be_read_is_listed_with_a_warning(sysfs):
    sysfs.add(CARD, A100)
    (sysfs.folder(CARD) / "device").unlink()
    assert len(gpus(sysfs)) == 1 and f"GPU {CARD} could not be read" in facts(sysfs)["warnings"][0]
