import pytest

from lab.hardware import BMC_VIDEO, NIC, NVME, NVSWITCH, profile
from plugins.module_utils.errors import GpuFleetError
from tests.unit.passthrough_host.hosts import Host

FIRST, SECOND = ["0000:31:00.0", "0000:31:00.1"], ["0000:32:00.0", "0000:32:00.1"]


@pytest.fixture(params=["rhel", "debian"])
def empty(request, tmp_path, monkeypatch):
    return Host(tmp_path, monkeypatch, request.param)


@pytest.fixture
def host(empty):
    empty.sysfs.add("0000:03:00.0", BMC_VIDEO, 1, "ast", boot_vga=True)
    empty.sysfs.add_card("0000:31:00", "L40S", 10, "nouveau")
    empty.sysfs.add_card("0000:32:00", "L40S", 11, "nouveau")
    return empty


def refusal(host, **params):
    """The error of a run that must change nothing."""
    before = host.files()
    with pytest.raises(GpuFleetError) as raised:
        host.run(**params)
    assert host.files() == before
    return str(raised.value)


def configure(host, arguments):
    host.write("boot/entries", f"{arguments}\n")
    host.write("etc/default/grub.d/site.cfg", f"GRUB_CMDLINE_LINUX='{arguments}' # by hand\n")
    host.write("boot/grub/grub.cfg", f"linux /vmlinuz {arguments}\n")


def test_one_of_two_equal_cards_is_set_aside_from_the_next_boot(host):
    first = host.run(gpus=["32:00.0"])
    assert first["changed"] and first["devices"] == SECOND and host.reserved() == []
    assert first["reboot_reasons"] == [
        "the kernel runs without intel_iommu=on iommu=pt",
        "0000:32:00.0 has the driver nouveau",
        "0000:32:00.1 has the driver snd_hda_intel",
    ]
    assert all({"ro", "quiet", "intel_iommu=on", "iommu=pt"} <= set(e.split()) for e in host.next_command_lines())

    before = host.files()
    again = host.run(gpus=["32:00.0"])
    assert not again["changed"] and again["reboot_required"] and host.files() == before

    host.reboot()
    assert host.reserved() == SECOND
    last = host.run(gpus=["32:00.0"])
    assert not last["changed"] and not last["reboot_required"]


def test_check_mode_plans_what_a_real_run_does(host):
    before = host.files()
    plan = host.run(check=True)
    assert host.files() == before
    assert plan == host.run()
    added = "".join(diff.get("after", "") for diff in plan["diff"])
    assert "intel_iommu=on iommu=pt" in added and "0000:31:00.1 10de:22ba" in added


@pytest.mark.parametrize("gpus", [None, "", " ", [], {"model": "l40s", "count": "2"}, " 31:00.0,\r\n0000:32:00.0 "])
def test_ways_to_ask_for_both_cards(host, gpus):
    assert host.run(check=True, gpus=gpus)["devices"] == FIRST + SECOND


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"gpus": ["0000:03:00.0"]}, "no GPU at 0000:03:00.0"),
        ({"gpus": ["10de:26b9"]}, "not a PCI address"),
        ({"gpus": [2460.0]}, "put it in quotes"),
        ({"gpus": {"model": "L40S", "count": 3}}, "needs 3 L40S"),
        ({"kernel_arguments": ["vfio-pci.ids=10de:26b9"]}, "every card of that model"),
        ({"kernel_arguments": ['a="$(reboot)"']}, "may hold only"),
        ({"kernel_arguments": ["amd_iommu=off"]}, "would turn off"),
        ({"kernel_arguments": ["a" * 2000]}, "more than 1024"),
    ],
)
def test_bad_input_is_refused(host, params, cause):
    assert cause in refusal(host, **params)


@pytest.mark.parametrize(("device", "driver", "called"), [(NIC, "mlx5_core", "NIC"), (NVME, "nvme", "disk controller")])
def test_a_group_shared_with_the_hosts_own_device_is_refused(host, device, driver, called):
    host.sysfs.add("0000:33:00.0", device, 11, driver)
    assert f"IOMMU group 11 also holds the host's {called} 0000:33:00.0" in refusal(host)
    assert host.run(gpus={"model": "L40S"})["devices"] == FIRST


def test_the_boot_console_stays_unless_allowed(host):
    host.sysfs.add("0000:40:00.0", profile("T4").devices[0], 12, "nouveau", boot_vga=True)
    result = host.run(check=True)
    assert result["devices"] == FIRST + SECOND and "0000:40:00.0 stays with the host" in result["warnings"][0]
    assert "boot console" in refusal(host, gpus=["40:00.0"])
    assert "0000:40:00.0" in host.run(check=True, allow_boot_console=True)["gpus"]


def test_a_whole_board_takes_its_switches_even_before_there_are_groups(empty):
    empty.sysfs.add_server(["H100 SXM"] * 2, iommu=False)
    empty.sysfs.add("0000:70:00.0", NVSWITCH)
    result = empty.run()
    assert result["devices"] == ["0000:31:00.0", "0000:32:00.0", "0000:70:00.0"]
    assert "the IOMMU is off" in result["reboot_reasons"] and empty.reserved() == []


def test_a_host_without_gpus_or_without_an_iommu_in_firmware_is_refused(empty):
    assert "has no GPU" in refusal(empty)
    empty.sysfs.add_server(["T4"], iommu=False)
    empty.write("sys/firmware/acpi/tables/FACP", "")
    assert "Turn on VT-d" in refusal(empty)


def test_only_a_card_that_no_driver_has_is_bound_at_once(host):
    host.sysfs.add_card("0000:33:00", "T4", 12, None)
    (host.sysfs.folder(FIRST[0]) / "driver").unlink()  # its audio function keeps its own
    assert [a for a in host.run()["actions"] if a.startswith("bind")] == ["bind 0000:33:00.0 to vfio-pci"]
    assert host.reserved() == ["0000:33:00.0"]


def test_an_address_that_has_become_another_device_is_left_alone_at_boot(host):
    host.run()
    (host.sysfs.folder(FIRST[0]) / "device").write_text("0xa80a\n")
    host.sysfs.folder(FIRST[1]).unlink()
    host.reboot()
    assert host.reserved() == SECOND and "stays with the host" in host.read("dev/kmsg")


@pytest.mark.parametrize(
    ("had", "has"),
    [
        ("intel_iommu=on,sm_on iommu=pt", "intel_iommu=on,sm_on iommu=pt"),
        ("intel-iommu=on iommu.passthrough=0", "intel-iommu=on iommu.passthrough=0"),
        ("intel_iommu=igfx_off iommu=nopt", "intel_iommu=igfx_off iommu=nopt intel_iommu=on"),
    ],
)
def test_the_hosts_own_arguments_are_kept(host, had, has):
    configure(host, had)
    host.run()
    assert set(host.next_command_lines()[0].split()) - {"quiet"} == set(has.split())
    assert not host.run()["changed"]


def test_an_iommu_that_someone_turned_off_is_not_turned_on(host):
    configure(host, "intel_iommu=off")
    assert "intel_iommu=off" in refusal(host)


@pytest.mark.parametrize(
    ("cpu", "architecture", "wanted"), [("AuthenticAMD", "x86_64", ["iommu=pt"]), ("", "aarch64", [])]
)
def test_arguments_of_other_processors(tmp_path, monkeypatch, cpu, architecture, wanted):
    host = Host(tmp_path, monkeypatch, "rhel", cpu, architecture)
    host.sysfs.add_server(["T4"])
    result = host.run(kernel_arguments=[" pci=realloc  nosmt "])
    assert result["kernel_arguments"] == [*wanted, "pci=realloc", "nosmt"]
    assert host.next_command_lines()[1].split() == ["ro", "quiet", *result["kernel_arguments"]]


def test_a_run_that_broke_off_is_finished_by_the_next(host):
    host.tool(host.initramfs_tool, "echo 'No space left on device' >&2; exit 1")
    with pytest.raises(GpuFleetError, match="No space left"):
        host.run()
    host.mend_initramfs_tool()
    assert host.run()["changed"] and not host.run()["changed"]
    host.reboot()
    assert host.reserved() == FIRST + SECOND


def test_a_reboot_that_did_not_help_is_not_asked_for_again(host):
    host.run()
    host.write("boot/initramfs", "")
    host.reboot()
    assert "another reboot will not help" in refusal(host)


def test_cards_are_given_back(host):
    host.run()
    host.run(gpus=["31:00.0"])
    assert SECOND[0] not in host.read("boot/initramfs")
    assert host.run(state="absent")["changed"] and not host.run(state="absent")["changed"]
    assert host.read("boot/initramfs") == "" and not list(host.root.rglob("*gpufleet-vfio*"))


def test_systems_that_cannot_be_set_up_say_so(host):
    (host.tools / ("grubby" if host.family == "rhel" else "update-grub")).unlink()
    assert "Add that to its boot loader yourself" in refusal(host)
    host.write("proc/cmdline", "intel_iommu=on iommu=pt")
    assert host.run(check=True)["changed"]
    (host.tools / ("dracut" if host.family == "rhel" else "mkinitramfs")).unlink()
    assert "neither dracut nor initramfs-tools" in refusal(host)
    host.write("run/ostree-booted", "")
    assert "boots an image" in refusal(host)


def test_running_vms_are_named(host):
    processes = [
        "/usr/libexec/qemu-kvm -name guest=db,debug-threads=on -machine q35",
        "/usr/bin/qemu-system-x86_64 -m 512",
        "/usr/bin/qemu-system-x86_64 -machine none,accel=kvm:tcg",
        "/usr/bin/qemu-ga -name agent",
        "",
    ]
    for pid, line in enumerate(processes, 100):
        host.write(f"proc/{pid}/cmdline", line.replace(" ", "\0"))
    assert host.run(check=True)["running_vms"] == ["a QEMU without a name", "db"]
