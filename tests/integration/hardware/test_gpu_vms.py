"""gpu_vms on a real libvirtd with the test driver."""

import contextlib
import gzip
import hashlib
import itertools
import json
import os
import shutil
import stat
import xml.etree.ElementTree as ET
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import paths
from lab.sandbox import Sandbox
from lab.servers.image_mirror import ImageMirror
from lab.servers.libvirt import Hypervisor
from tests.integration.hardware.machines import IGNITION, call, held_by, only, refusal, vm
from tests.support.running import failure_of, succeeds

FIRST, SECOND, THIRD = "0000:31:00.0", "0000:32:00.0", "0000:33:00.0"
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def mirror():
    with Sandbox.temporary() as sandbox:
        mirror = ImageMirror(sandbox)
        mirror.start()
        yield mirror


@pytest.fixture
def host(mirror):
    hypervisor = Hypervisor(mirror.sandbox, f"kvm-{next(NUMBERS)}")
    hypervisor.start(["L40S", "L40S", "T4"])
    yield hypervisor
    mirror.sandbox.stop(f"{hypervisor.service}-connection", hypervisor.service)


def published(mirror, **changes):
    entry = {name.replace("-", "_"): value for name, value in mirror.disk().items()}
    return {"cluster_images": [entry | {"architecture": os.uname().machine} | changes]}


def define_foreign(host, name, devices="", command="define"):
    file = host.folder / "foreign.xml"
    file.write_text(
        f"<domain type='test'><name>{name}</name><memory>65536</memory><os><type>hvm</type></os>"
        f"<devices>{devices}</devices></domain>"
    )
    host.virsh(command, str(file))


def hostdev(bus, function=0):
    address = f"<address domain='0' bus='{bus}' slot='0' function='{function}'/>"
    return f"<hostdev mode='subsystem' type='pci' managed='yes'><source>{address}</source></hostdev>"


def test_the_plan_is_what_then_happens_and_a_second_run_changes_nothing(host, mirror):
    vms = [vm(1), vm(2, [FIRST], disk_gib="40")]
    options = {**published(mirror), "ignition": f"{IGNITION}\r\n"}
    downloads = mirror.downloads()
    plan = succeeds(call(host, vms, check=True, diff=True, **options))
    assert plan["changed"] and not host.images.exists() and mirror.downloads() == downloads

    made = succeeds(call(host, vms, diff=True, **options))
    assert (made["vms"], made["diff"]) == (plan["vms"], plan["diff"])
    assert [result["gpus"] for result in made["vms"]] == [[SECOND], [FIRST]]
    assert held_by(host, "gpu-1") == [SECOND, "0000:32:00.1"]
    assert mirror.downloads() == downloads + 1
    assert "a-secret-token" not in json.dumps(made)
    for guest, gib in zip(sorted(host.running_guests(), key=lambda guest: guest.name), (120, 40), strict=True):
        disk = json.loads(host.sandbox.run(["qemu-img", "info", "--output=json", guest.disk]).stdout)
        assert (disk["virtual-size"], disk.get("backing-filename"), guest.ignition) == (gib * 2**30, None, IGNITION)
        assert stat.S_IMODE(guest.disk.with_suffix(".ign").stat().st_mode) == 0o600

    again = succeeds(call(host, vms, **options))
    assert not again["changed"] and not again.get("warnings")
    assert [card["holders"] for card in again["cards"]] == [["gpu-2"], ["gpu-1"], []]


def test_cards_of_stopped_and_transient_domains_are_not_taken(host):
    define_foreign(host, "render", hostdev(0x31, function=1))
    define_foreign(host, "fleeting", hostdev(0x32), command="create")
    results = succeeds(call(host, [vm(1), vm(2, {"model": "T4"})]))["vms"]
    assert [result["ok"] for result in results] == [False, True]
    assert "held by the stopped domain render" in results[0]["reason"]
    assert "held by the running domain fleeting" in results[0]["reason"]
    assert not (host.images / "gpu-1.qcow2").exists()


def test_foreign_domains_their_macs_and_their_disks_are_left_alone(host):
    disk = f"<disk type='file'><source file='{host.images}/gpu-3.qcow2'/><target dev='vda'/></disk>"
    nic = f"<interface type='network'><mac address='{vm(2)['mac']}'/><source network='default'/></interface>"
    define_foreign(host, "gpu-1", disk + nic)
    before = host.virsh("dumpxml", "gpu-1")
    result = succeeds(call(host, [vm(1), vm(2), vm(3), vm(4, mac="nonsense"), vm(5, name="../up")]))
    causes = ["did not make", "same MAC", "uses its disk", "not a MAC", "a VM's name"]
    assert all(cause in each["reason"] for cause, each in zip(causes, result["vms"], strict=True)), result["vms"]
    assert "did not make" in refusal(call(host, [vm(1, state="absent")]))
    assert not result["changed"] and host.virsh("dumpxml", "gpu-1") == before


def test_a_card_that_a_program_of_the_host_has_open_is_not_taken(host):
    proc = host.folder / "proc"
    for pid, (slot, driver, file) in enumerate([("41", "nvidia", "nvidia3"), ("42", "nouveau", "dri/renderD129")], 7):
        host.sysfs.add_card(f"0000:{slot}:00", "A40", pid + 40, driver)
        (proc / f"{pid}/fd").mkdir(parents=True)
        (proc / f"{pid}/comm").write_text("render\n")
        (proc / f"{pid}/fd/5").symlink_to(f"/dev/{file}")
    (host.sysfs.folder("0000:42:00.0") / "drm/renderD129").mkdir(parents=True)
    (proc / "driver/nvidia/gpus/0000:41:00.0").mkdir(parents=True)
    (proc / "driver/nvidia/gpus/0000:41:00.0/information").write_text("Model: \t\t NVIDIA A40\nDevice Minor: \t 3\n")
    said = refusal(call(host, [vm(1, {"model": "A40"})]))
    assert "render (pid 7)" in said and "render (pid 8)" in said
    shutil.rmtree(proc / "8")
    assert only(call(host, [vm(1, {"model": "A40"})]))["gpus"] == ["0000:42:00.0"]


def test_runs_side_by_side_never_share_a_card_and_download_once(host, mirror):
    downloads = mirror.downloads()
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda number: only(call(host, [vm(number)], **published(mirror))), range(1, 5)))
    assert sorted(address for result in results for address in result["gpus"]) == [FIRST, SECOND]
    assert len(host.virsh("list", "--all", "--name").split()) == 2
    assert mirror.downloads() == downloads + 1


def test_drift_is_reported_while_it_runs_and_applied_once_it_is_off(host):
    only(call(host, [vm(1)]))
    domain = ET.fromstring(host.virsh("dumpxml", "gpu-1", "--inactive"))
    domain.find("devices").append(ET.fromstring("<graphics type='vnc' passwd='theirs'/>"))
    domain.find("devices").append(ET.fromstring(hostdev(0x04)))
    (host.folder / "edited.xml").write_bytes(ET.tostring(domain))
    host.virsh("define", str(host.folder / "edited.xml"))

    wanted = [vm(1, {"model": "T4"}, memory_mib=4096)]
    drifted = call(host, wanted)
    assert only(drifted)["ok"] and not drifted["changed"] and held_by(host, "gpu-1")[0] == FIRST
    assert len(only(drifted)["drift"]) == 2 and "drain the node" in json.dumps(drifted["warnings"])

    host.virsh("shutdown", "gpu-1")
    assert only(call(host, wanted))["gpus"] == [THIRD]
    assert held_by(host, "gpu-1") == ["0000:04:00.0", THIRD]
    now = ET.fromstring(host.virsh("dumpxml", "gpu-1", "--security-info"))
    assert (now.findtext("uuid"), now.findtext("memory")) == (domain.findtext("uuid"), str(4096 * 1024))
    assert now.find("devices/graphics").get("passwd") == "theirs"
    assert not call(host, wanted)["changed"]


def test_a_stopped_vm_is_not_started_on_a_card_that_another_domain_has_got(host):
    only(call(host, [vm(1, state="stopped")]))
    assert host.running_guests() == [] and host.virsh("list", "--all", "--autostart", "--name").split() == []
    define_foreign(host, "render", hostdev(0x31))
    assert "held by the stopped domain render" in refusal(call(host, [vm(1)]))


def test_remove_keeps_the_disk_unless_asked_and_frees_the_card_for_the_same_run(host):
    only(call(host, [vm(1, [THIRD])], ignition=IGNITION))
    disk = host.images / "gpu-1.qcow2"
    inode = disk.stat().st_ino
    swap = [vm(2, [THIRD]), {"name": "gpu-1", "state": "absent"}]
    assert call(host, swap, check=True)["vms"] == call(host, swap)["vms"]
    assert host.virsh("list", "--all", "--name").split() == ["gpu-2"]
    assert not disk.with_suffix(".ign").exists() and not call(host, swap)["changed"]

    back = call(host, [vm(1)])
    assert disk.stat().st_ino == inode and "existing disk" in json.dumps(back["warnings"])
    plan, run = (only(call(host, [vm(1, state="absent", delete_disk=True)], check=check)) for check in (True, False))
    assert run["ok"] and run["actions"] == plan["actions"] and not disk.exists()


CLUSTER = {"id": "ours", "version": "4.20.1"}
UPGRADED = CLUSTER | {"version": "4.21.0"}
READY = {"registered": True, "ready": True, "version": "4.21.0"}


def test_a_kept_disk_boots_only_in_the_cluster_and_at_the_release_that_it_last_ran(host):
    only(call(host, [vm(1)], cluster=CLUSTER))
    only(call(host, [vm(1, state="halted", node=READY | {"drained_for": "removal"})], cluster=UPGRADED))
    # The rest of the removal comes after one more upgrade, which the disk has missed.
    later = CLUSTER | {"version": "4.22.0"}
    assert "last ran OpenShift 4.21.0" in refusal(call(host, [vm(1)], cluster=later))
    only(call(host, [vm(1, state="absent", node={"registered": False})], cluster=later))

    assert "now runs 4.22.0" in refusal(call(host, [vm(1)], cluster=later))
    assert only(call(host, [vm(1, boot_kept_disk=True)], check=True, cluster=later))["ok"]
    stranger = UPGRADED | {"id": "theirs"}
    assert "belongs to the cluster ours" in refusal(call(host, [vm(1, boot_kept_disk=True)], cluster=stranger))
    assert host.running_guests() == [] and only(call(host, [vm(1)], cluster=UPGRADED))["ok"]
    only(call(host, [vm(1, state="absent", delete_disk=True)], cluster=UPGRADED))
    assert not list(host.images.glob("gpu-1*"))


def test_a_vm_without_a_record_runs_on_and_its_kept_disk_waits_for_consent(host):
    only(call(host, [vm(1)]))
    assert not call(host, [vm(1, node=READY)], cluster=CLUSTER)["changed"]
    host.virsh("destroy", "gpu-1")
    assert only(call(host, [vm(1, node=READY | {"ready": False})], cluster=CLUSTER))["actions"] == ["start it"]
    only(call(host, [vm(1, state="absent")]))
    said = refusal(call(host, [vm(1)], cluster=CLUSTER))
    assert all(part in said for part in ("no record", "node_remove_delete_disk", "passthrough_vm_boot_kept_disk"))
    inode = (host.images / "gpu-1.qcow2").stat().st_ino
    plan, run = (only(call(host, [vm(1, boot_kept_disk=True)], check=c, cluster=CLUSTER)) for c in (True, False))
    assert run["ok"] and run["actions"] == plan["actions"]
    assert host.running_guests()[0].disk.stat().st_ino == inode


def test_a_disk_that_a_killed_run_never_booted_blocks_nothing(host):
    with sabotaged(host, "virsh", "define", "kill -9 $PPID"), pytest.raises(AssertionError, match="crashed"):
        call(host, [vm(1)], cluster=CLUSTER)
    assert (host.images / "gpu-1.qcow2").exists() and only(call(host, [vm(1)], cluster=UPGRADED))["ok"]


def test_no_vm_is_made_started_or_removed_for_a_node_that_runs_elsewhere(host):
    only(call(host, [vm(1, state="stopped")]))
    dead, drained = READY | {"ready": False}, READY | {"drained_for": "maintenance"}
    for state, expected in (("present", [False, False, False]), ("absent", [False, False, True])):
        vms = [vm(number, state=state, node=node) for number, node in ((1, READY), (2, drained), (3, dead))]
        result = succeeds(call(host, vms))
        assert [each["ok"] for each in result["vms"]] == expected and not result["changed"]
    assert only(call(host, [vm(1, node=drained)]))["actions"][0] == "start it"


@contextlib.contextmanager
def sabotaged(host, program, command, instead):
    """The program runs a line of shell in place of one of its commands."""
    real = shutil.which(program, path=paths.search_path())
    wrapper = host.sandbox.folder / "bin" / program
    script = f'REAL={real}\ncase " $* " in *" {command} "*) {instead}; exit 1;; esac\nexec $REAL "$@"'
    wrapper.write_text(f"#!/bin/sh\n{script}\n")
    wrapper.chmod(0o755)
    try:
        yield
    finally:
        wrapper.unlink()


def test_a_vm_that_does_not_start_gives_libvirts_reason_and_the_next_one_starts(host):
    with sabotaged(host, "virsh", "start gpu-1", "echo 'error: group 10 is not viable' >&2"):
        first, second = succeeds(call(host, [vm(1), vm(2)]))["vms"]
    assert (first["reason"], second["ok"]) == ("`virsh start` failed: group 10 is not viable.", True)
    assert [result["changed"] for result in call(host, [vm(1), vm(2)])["vms"]] == [True, False]


def test_a_definition_that_libvirt_rejects_fails_only_its_vm(host):
    damage = """for f in $*; do grep -qs '<name>gpu-2<' -- $f && echo '<domain/>' >$f; done; exec $REAL "$@" """
    with sabotaged(host, "virsh", "define", damage):
        results = succeeds(call(host, [vm(1), vm(2), vm(3, {"model": "T4"})]))["vms"]
    assert [result["ok"] for result in results] == [True, False, True] and "`virsh define`" in results[1]["reason"]
    assert sorted(host.virsh("list", "--autostart", "--name").split()) == ["gpu-1", "gpu-3"]


@pytest.mark.parametrize(
    ("program", "command"), [("qemu-img", "resize"), ("virsh", "define"), ("virsh", "start"), ("virsh", "autostart")]
)
def test_a_killed_run_is_finished_by_the_next(host, mirror, program, command):
    options = {**published(mirror), "ignition": IGNITION}
    with sabotaged(host, program, command, "kill -9 $PPID"), pytest.raises(AssertionError, match="crashed"):
        call(host, [vm(1)], **options)
    plan, run = (only(call(host, [vm(1)], check=check, **options)) for check in (True, False))
    assert plan["changed"] and run["ok"] and run["actions"] == plan["actions"]
    (guest,) = host.running_guests()
    assert "120 GiB" in host.sandbox.run(["qemu-img", "info", guest.disk]).stdout and guest.ignition == IGNITION
    assert sorted(file.name for file in host.images.iterdir()) == ["boot-images", "gpu-1.ign", "gpu-1.qcow2"]
    assert not call(host, [vm(1)], **options)["changed"]


def test_an_image_that_cannot_be_trusted_or_had_makes_no_vm(host, mirror, tmp_path):
    text = tmp_path / "page.html"
    text.write_text("<html>")
    for options, cause in [
        (published(mirror, sha256="0" * 64), "checksum"),
        (published(mirror, uncompressed_sha256="0" * 64), "checksum"),
        (published(mirror, location=f"{mirror.url}.missing?signature=secret"), ".missing: HTTP Error 404"),
        (published(mirror, architecture="s390x"), "only for s390x"),
        ({"image": mirror.url}, "No checksum"),
        ({"image": str(text)}, "not a qcow2"),
        ({"image": str(tmp_path / "absent.qcow2")}, "not a readable file"),
    ]:
        assert cause in refusal(call(host, [vm(1)], **options))
    assert host.virsh("list", "--all", "--name").split() == []
    assert [file for file in host.images.rglob("*") if file.is_file()] == []


def test_a_local_copy_serves_packed_or_not_and_a_damaged_cache_is_replaced(host, mirror, tmp_path):
    plain = tmp_path / "my rhcos.qcow2"
    plain.write_bytes(gzip.decompress(mirror.file.read_bytes()))
    downloads = mirror.downloads()
    assert only(call(host, [vm(1)], image=plain.as_uri(), **published(mirror)))["ok"]
    (cached,) = (host.images / "boot-images").iterdir()
    cached.write_bytes(b"rot")
    assert only(call(host, [vm(2)], image=str(mirror.file), **published(mirror)))["ok"]
    typed = f"SHA256:{hashlib.sha256(plain.read_bytes()).hexdigest().upper()}\n"
    assert only(call(host, [vm(3, [THIRD])], image=str(mirror.file), image_sha256=typed))["ok"]
    assert mirror.downloads() == downloads and cached.read_bytes() == plain.read_bytes()


def test_what_concerns_the_whole_hypervisor_fails_the_task(host):
    assert "Cannot use libvirt" in failure_of(call(host, [vm(1)], uri=f"{host.uri}-absent"))
    assert "more than once" in failure_of(call(host, [vm(1), vm(1)]))
    said = failure_of(call(host, [vm(1)], ignition="{a-secret-token"))
    assert "not JSON" in said and "a-secret-token" not in said
    assert "no bridge br7" in refusal(call(host, [vm(1)], check=True, bridge="br7"))
    assert "no active network" in refusal(call(host, [vm(1)], check=True, network="machines"))
