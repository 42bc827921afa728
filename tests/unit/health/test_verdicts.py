"""Each condition and each false alarm, on real output where there is some."""

import json
import re

import pytest
from ansible.errors import AnsibleFilterError
from hypothesis import given
from hypothesis import strategies as st

from lab import amd_smi, nvidia_smi, paths
from lab.containers import made_up_cards
from lab.hardware import CATALOGUE, profile
from plugins.filter.gpu_health import gpu_health
from plugins.module_utils.insight.health import probe
from plugins.module_utils.insight.health.node_cards import NodeOutput

H200 = (paths.CHECKOUT / "tests/unit/hardware/real_h200/nvidia-smi-q-x.xml").read_text()
UPSTREAM = sorted((paths.upstream() / "samples/nvidia-smi").glob("*.xml")) if paths.upstream() else []
BRANCHES = ("470.256.02", "535.261.03", "550.163.01", "570.172.08", "580.105.08", "595.91.07")
SOUND, UNREADABLE = ("healthy", "none"), ("unknown", "none", "unreadable")
LOADING = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.178.04  Tue Jul  7 2026"
IDENTITY = "NVRM: GPU at PCI:0000:00:06: GPU-00000000-0000-0000-0000-000000000000"


def outcomes(cards):
    return [(card["verdict"], card["action"], *(finding["id"] for finding in card["findings"])) for card in cards]


def judged(*outputs):
    return outcomes(gpu_health(list(outputs)))


def h200(**values):
    """With new values in the first element of each name."""
    text = H200
    for tag, value in values.items():
        text, count = re.subn(rf"<{tag}>.*?</{tag}>", f"<{tag}>{value}</{tag}>", text, count=1, flags=re.DOTALL)
        assert count, tag
    return text


def xid(number, words="pid=1, name=python3, details", slot="PCI:0000:00:06"):
    return f"[ 9021.118] NVRM: Xid ({slot}): {number}, {words}"


def cards(model, count=1, *conditions):
    """The conditions are the first card's."""
    return made_up_cards("node", profile(model).devices * count, {0: conditions})


def printed(made, version=BRANCHES[-1], rocm=7):
    if made[0].profile.vendor == "amd":
        return [amd_smi.output(command, made, rocm)[0] for command in amd_smi.COMMANDS]
    return [nvidia_smi.query(made, version)[0], nvidia_smi.nvlink_status(made), nvidia_smi.kernel_log(made, version)]


def test_real_working_cards_are_healthy_and_named():
    assert gpu_health(H200) == [
        {
            "address": "0000:00:06.0",
            "uuid": "GPU-00000000-0000-0000-0000-000000000000",
            "serial": "0000000000000",
            "vendor": "nvidia",
            "model": "NVIDIA H200",
            "verdict": "healthy",
            "action": "none",
            "findings": [],
            "notes": [],
            "checked": ["ecc", "memory-repair", "pcie", "slowdown"],
        }
    ]
    for file in UPSTREAM:
        assert judged(file.read_text()) == [SOUND], file.name
        narrow = re.sub(r"(<current_link_width>)\d+", r"\g<1>4", file.read_text())
        assert judged(narrow) == [("degraded", "none", "pcie-width")], file.name


def test_sound_cards_of_every_model_and_branch_get_no_finding():
    for number, model in enumerate(CATALOGUE.models):
        for count in (1, 2, 8):
            version = BRANCHES[(number + count) % len(BRANCHES)]
            assert judged(*printed(cards(model.name, count), version, 6 + count % 2)) == [SOUND] * count, model.name


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"dram_uncorrectable": 1}, ("failed", "reset", "ecc-uncorrectable")),
        ({"sram_uncorrectable_parity": 1}, ("failed", "reset", "ecc-uncorrectable")),
        ({"sram_threshold_exceeded": "Yes"}, ("failed", "replace", "sram-threshold-exceeded")),
        ({"unrepairable_memory": "Yes"}, ("failed", "replace", "unrepairable-memory")),
        ({"tpc_repair_pending": "Yes"}, ("degraded", "reset", "repair-pending")),
        ({"remapped_row_pending": "Yes"}, ("degraded", "reset", "row-remap-pending")),
        (
            {"remapped_row_pending": "Yes", "remapped_row_failure": "Yes"},
            ("failed", "replace", "row-remap-failed", "row-remap-pending"),
        ),
        ({"current_link_width": "8x"}, ("degraded", "none", "pcie-width")),
        ({"clocks_event_reason_sw_thermal_slowdown": "Active"}, ("degraded", "none", "thermal-slowdown")),
        ({"clocks_event_reason_hw_slowdown": "Active"}, ("degraded", "none", "hardware-slowdown")),
        ({"gpu_recovery_action": "Reset"}, ("failed", "reset", "recovery-needed")),
        ({"gpu_recovery_action": "Reboot"}, ("failed", "reboot", "recovery-needed")),
        ({"gpu_recovery_action": "Drain and Reset"}, ("degraded", "reset", "recovery-needed")),
        ({"gpu_recovery_action": "Drain P2P"}, ("degraded", "restart-job", "recovery-needed")),
        ({"state": "In Progress"}, ("failed", "none", "fabric-not-ready")),
        ({"state": "Completed", "status": "Insufficient Resources"}, ("failed", "reset", "fabric-error")),
        ({"state": "Completed", "status": "Success", "bandwidth": "Degraded"}, ("degraded", "none", "fabric-degraded")),
        ({"current_link_width": "GPU is lost"}, ("failed", "reboot", "off-the-bus")),
        ({"remapped_row_pending": "GPU requires reset"}, ("failed", "reset", "recovery-needed")),
        ({"remapped_rows": "GPU requires reset"}, ("failed", "reset", "recovery-needed")),
        ({"performance_state": "[GPU requires reset]"}, ("failed", "reset", "recovery-needed")),
        ({"gpu_temp": "GPU is lost"}, ("failed", "reboot", "off-the-bus")),
        *(({name: "Unknown Error"}, UNREADABLE) for name in ("remapped_rows", "clocks_event_reasons", "fabric")),
        ({"fan_speed": "Unknown Error"}, SOUND),
        ({"dram_uncorrectable": "Unknown Error"}, UNREADABLE),
        ({"dram_uncorrectable": "many"}, UNREADABLE),
        ({"remapped_row_failure": "Perhaps"}, UNREADABLE),
        ({"volatile": "<dram_uncorrectable>N/A</dram_uncorrectable>"}, UNREADABLE),
        ({"state": "Completed", "status": "Success", "summary": "Healthy", "bandwidth": "Full"}, SOUND),
        ({"state": "Not Supported", "status": "Success"}, SOUND),
        ({"current_link_gen": 1, "clocks_event_reason_sw_power_cap": "Active", "dram_correctable": 90}, SOUND),
        ({"current_link_width": "N/A"}, SOUND),
        ({"current_link_width": "8x", "product_name": "NVIDIA A10G"}, SOUND),
        ({"current_link_width": "8x", "product_name": "NVIDIA A100-PCIE-40GB"}, ("degraded", "none", "pcie-width")),
        ({"processes": "<process_name>a<b & \x01 GPU is lost</processes></process_name>"}, SOUND),
    ],
)
def test_a_reading_of_a_real_card(values, expected):
    assert judged(h200(**values)) == [expected]


@pytest.mark.parametrize(
    ("model", "condition", "expected"),
    [
        ("V100-PCIE-32GB", "ecc", ("failed", "reset", "ecc-uncorrectable")),
        ("V100-PCIE-32GB", "old-ecc", SOUND),
        ("T4", "retirement-pending", ("degraded", "reset", "page-retirement-pending")),
        ("T4", "many-retired", ("failed", "replace", "retired-pages")),
        ("T4", "x4", ("degraded", "none", "pcie-width")),
        ("A10", "x8", ("degraded", "none", "pcie-width")),
        ("L4", "x8", SOUND),
        ("L40S", "x8", SOUND),
        ("L40S", "hot", ("degraded", "none", "thermal-slowdown")),
        ("L40S", "power-brake", ("degraded", "none", "power-brake")),
        ("L40S", "remap-failed", ("failed", "replace", "row-remap-failed")),
        ("L40S", "lost", ("failed", "reboot", "off-the-bus")),
        *(("A100-SXM4-80GB", name, SOUND) for name in ("power-cap", "old-ecc", "mig", "page-fault", "recovered")),
    ],
)
def test_a_condition_in_every_branch(model, condition, expected):
    for version in BRANCHES:
        assert judged(*printed(cards(model, 1, condition), version)) == [expected], version


def test_the_older_flag_for_a_reset_and_an_error_of_a_mig_device_are_read():
    assert judged(*printed(cards("A30", 1, "needs-reset"), "535.261.03")) == [("failed", "reset", "recovery-needed")]
    counter = "<ecc_error_count><volatile_count><sram_uncorrectable>{}</sram_uncorrectable></volatile_count>"
    devices = "".join(f"<mig_device>{counter.format(count)}</ecc_error_count></mig_device>" for count in (0, 1))
    assert judged(h200(current_mig="Enabled", mig_devices=devices)) == [("failed", "reset", "ecc-uncorrectable")]


def test_a_vgpu_is_judged_by_what_its_guest_can_see():
    guest = {"virtualization_mode": "VGPU", "current_link_width": "1x", "clocks_event_reasons": "N/A"}
    assert [(c["verdict"], c["checked"]) for c in gpu_health(h200(**guest, remapped_rows="N/A"))] == [
        ("healthy", ["ecc"])
    ]
    assert judged(h200(**guest, volatile="N/A")) == [UNREADABLE]
    unlicensed = "<vgpu_software_licensed_product><license_status>Unlicensed (Restricted)</license_status>"
    text = h200(**guest).replace("<pci>", f"{unlicensed}</vgpu_software_licensed_product><pci>")
    assert judged(text) == [("degraded", "none", "vgpu-unlicensed")]


@pytest.mark.parametrize(
    ("model", "count", "condition", "is_down"),
    [
        ("H100-80GB-HBM3", 8, "link-down", True),
        ("A100-SXM4-80GB", 4, "links-down", True),
        ("H100-NVL", 2, "link-down", True),
        ("H200-NVL", 3, "links-down", False),
        ("A100-SXM4-80GB", 8, "mig", False),
    ],
)
def test_an_nvlink_is_down_only_where_it_should_be_up(model, count, condition, is_down):
    first = ("degraded", "reset", "nvlink-down") if is_down else SOUND
    assert judged(*printed(cards(model, count, condition))) == [first, *[SOUND] * (count - 1)]


def test_a_whole_board_without_links_is_degraded():
    made = made_up_cards("node", profile("A100-SXM4-80GB").devices * 8, dict.fromkeys(range(8), ("links-down",)))
    assert judged(*printed(made)) == [("degraded", "reset", "nvlink-down")] * 8


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        *(([xid(number)], SOUND) for number in (13, 31, 43, 45, 63)),
        *(([xid(number)], ("failed", "reset", f"xid-{number}")) for number in (48, 64, 74, 95, 109, 119, 120)),
        ([xid(94), xid(94)], ("degraded", "restart-job", "xid-94")),
        ([xid(92)], ("degraded", "none", "xid-92")),
        ([xid(999)], ("degraded", "none", "xid-999")),
        ([xid(79, slot="0000:00:06")], ("failed", "reboot", "off-the-bus")),
        ([xid(95, slot="PCI:0000:00:06 GPU-I:05")], ("failed", "reset", "xid-95")),
        (["NVRM: GPU 0000:00:06.0: GPU has fallen off the bus."], ("failed", "reboot", "off-the-bus")),
        (
            ["NVRM: The NVIDIA GPU 0000:00:06.0", "NVRM: fallen off the bus and is not responding to commands."],
            ("failed", "reboot", "off-the-bus"),
        ),
        ([xid(145, "RLW_RXPIPE Nonfatal XC0 i0 Link 13 (0x0 0x8)")], SOUND),
        ([xid(149, "NETIR Fatal XC0 i0 Link -1 (0x0 0x0)")], ("failed", "reset", "xid-149")),
        ([xid(79), LOADING], SOUND),
        ([LOADING, xid(79)], ("failed", "reboot", "off-the-bus")),
        ([IDENTITY, xid(119), IDENTITY, xid(31)], SOUND),
        ([xid(95), xid(154, "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)")], SOUND),
        ([IDENTITY.replace("GPU-0", "GPU-1"), xid(119)], SOUND),
        ([xid(31, slot="PCI:0000:41:00")], SOUND),
    ],
)
def test_the_kernels_log(lines, expected):
    assert judged(H200, *lines) == [expected]


def test_a_recovery_that_the_driver_still_asks_for_keeps_its_xids():
    asked = xid(154, "GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)")
    expected = ("failed", "reboot", "recovery-needed", "xid-154", "xid-95")
    assert judged(h200(gpu_recovery_action="Reboot"), xid(95), asked) == [expected]


def test_an_applications_xid_is_a_note_and_a_card_that_only_the_log_knows_is_added():
    sound, lost = gpu_health([H200, xid(31), xid(31), xid(79, slot="PCI:0000:C1:00")])
    assert sound["notes"] == ["Xid 31 (2 in the kernel's log), an application's error: restart that job"]
    assert (lost["address"], lost["verdict"]) == ("0000:c1:00.0", "failed")


@pytest.mark.parametrize(
    ("model", "condition", "expected"),
    [
        ("MI300X", "ecc", ("failed", "reset", "ecc-uncorrectable")),
        ("MI300X", "deferred", ("degraded", "reset", "ecc-deferred")),
        ("MI300X", "x4", ("degraded", "none", "pcie-width")),
        ("MI300X", "hot", ("degraded", "none", "thermal-slowdown")),
        ("MI300X", "many-retired", ("failed", "replace", "retired-pages")),
        ("MI300X", "retirement-pending", ("degraded", "reset", "page-retirement-pending")),
        ("MI300X", "link-down", ("degraded", "reset", "xgmi-link-down")),
        ("MI210", "xgmi-error", ("failed", "reset", "xgmi-error")),
        *(("MI300X", name, SOUND) for name in ("power-cap", "retired", "partitioned", "guest")),
    ],
)
def test_a_condition_of_an_amd_card(model, condition, expected):
    for rocm in (6, 7):
        outputs = printed(cards(model, 2, condition), rocm=rocm)
        assert judged(*outputs) == judged(*reversed(outputs)) == [expected, SOUND]


def test_amds_metrics_are_enough_also_as_data_and_its_other_outputs_are_not():
    listing, static, metric, *_ = printed(cards("MI300X", 1, "ecc"), rocm=6)
    assert outcomes(gpu_health(json.loads(metric))) == [("failed", "reset", "ecc-uncorrectable")]
    assert judged(listing, static) == judged(listing, static, metric[:-30]) == [UNREADABLE]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: f"[root@gpu-1 ~]# the command > /dev/tty\nWARNING: <a & b>\n{text}\n[root@gpu-1 ~]# ",
        lambda text: text.splitlines(),
        lambda text: text.replace("\n", ""),
        lambda text: text.encode(),
        lambda text: {"rc": 0, "stdout": text},
    ],
)
def test_output_as_people_save_it(save):
    for text in (h200(dram_uncorrectable=1), printed(cards("MI300X", 2, "ecc"))[2]):
        assert gpu_health(save(text)) == gpu_health(text) and gpu_health(text)[0]["verdict"] == "failed"


def test_entities_of_xml_are_read_and_the_inputs_own_are_not(tmp_path):
    assert gpu_health(h200(product_name="A &amp; B&#33;"))[0]["model"] == "A & B!"
    (tmp_path / "secret").write_text("private")
    for entity in ('"private"', f'SYSTEM "file://{tmp_path}/secret"'):
        text = h200(serial="&a;").replace('SYSTEM "nvsmi_device_v13.dtd"', f"[<!ENTITY a {entity}>]")
        assert judged(text) == [UNREADABLE] and "private" not in str(gpu_health(text))


@pytest.mark.parametrize(
    "text",
    [
        *(None, "", "[]", "{}", "Failed to initialize NVML: Driver/library version mismatch", "No devices were found"),
        '<nvidia_smi_log><gpu id="00000000:00:06.0"></gpu></nvidia_smi_log>',
        '{"error": "amdgpu not found", "code": -1}',
        pytest.param('{"a":' * 100000, id="deep"),
    ],
)
def test_output_without_readings_is_one_unknown_card(text):
    assert outcomes(gpu_health(text)) == [UNREADABLE]


def test_input_has_a_limit_and_a_type():
    assert "larger than 16 MiB" in gpu_health(H200 + " " * 2**24)[0]["findings"][0]["evidence"]
    with pytest.raises(AnsibleFilterError, match="not int"):
        gpu_health(7)


TWO_CARDS = printed(cards("L40S", 2))[0].rstrip()


@given(st.integers(0, len(TWO_CARDS) - 1) | st.just(TWO_CARDS.index("</gpu>") + 7))
def test_output_that_is_cut_off_is_never_all_healthy(length):
    assert UNREADABLE in judged(TWO_CARDS[:length])


def on_node(made, version=BRANCHES[-1], bus=None, expected=None, **replaced):
    lines = [f"{c.address} 0x{c.profile.devices[0].device} 0x030200 own" for c in made]
    names = probe.AMD_COMMANDS if made[0].profile.vendor == "amd" else (probe.QUERY, probe.NVLINK, probe.LOG)
    texts = {probe.BUS: "\n".join([*lines, bus or ""]), **dict(zip(names, printed(made, version), strict=True))}
    outputs = {name: probe.Output(text, 0) for name, text in texts.items()} | replaced
    return outcomes(card.as_data() for card in NodeOutput(made[0].profile.vendor, outputs, "oc exec").cards(expected))


def test_a_lost_card_that_ends_the_query_leaves_the_others_unknown():
    assert on_node(cards("L40S", 2, "lost"), "535.261.03", expected=2) == [
        ("failed", "reboot", "off-the-bus"),
        UNREADABLE,
    ]


def test_a_card_that_is_named_only_by_its_index_is_counted_once():
    made = cards("L40S", 2, "missing")
    output = probe.Output(f"Unable to determine the device handle for GPU0: Unknown Error\n{printed(made)[0]}", 0)
    assert on_node(made, **{probe.QUERY: output}) == [("failed", "reboot", "card-missing"), SOUND]


@pytest.mark.parametrize(
    ("device", "is_missing"),
    [("0x26b9 0x030200 none", True), ("0x26b9 0x030200 other", False), ("0x128b 0x030000 none", False)],
)
def test_a_gpu_on_the_bus_is_missing_unless_it_is_not_for_this_driver(device, is_missing):
    missing = [("failed", "reboot", "card-missing")] * is_missing
    assert on_node(cards("L40S"), bus=f"0000:c1:00.0 {device}\n0000:c2:00.0 0x22a3 0x068000 none") == [SOUND, *missing]


@pytest.mark.parametrize(
    ("model", "command"),
    [
        *(("H200", name) for name in (probe.QUERY, probe.NVLINK, probe.LOG)),
        *(("MI300X", n) for n in probe.AMD_COMMANDS),
    ],
)
def test_a_command_that_fails_or_does_not_end_leaves_the_card_unknown(model, command):
    assert on_node(cards(model), expected=1, **{command: probe.Output("error", 1)}) == [UNREADABLE]
    assert on_node(cards(model), expected=1, **{command: probe.Output()}) == [("unknown", "none", "no-answer")]


def test_a_vm_without_amds_command_for_bad_pages_is_healthy():
    assert on_node(cards("MI300X", 1, "guest")) == [SOUND]
