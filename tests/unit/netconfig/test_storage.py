"""What a file keeps, and what happens when a write goes wrong."""

import os
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab import paths
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.network import storage
from tests.support.running import failure_of, run_module, succeeds
from tests.unit.netconfig.dhcp_forms import FORMS, HOST, SUBNET
from tests.unit.netconfig.helpers import as_bind_reads, contents, dhcp_hosts, host, record, write, zone_records
from tests.unit.netconfig.zone_forms import FORWARD, NS, TOP

ZONE = TOP + NS


def test_mode_owner_and_link_survive_and_the_backup_is_as_private(tmp_path):
    path, link = write(tmp_path, {"real/db": ZONE}), tmp_path / "link"
    link.symlink_to(path)
    path.chmod(0o640)
    owner = (25, 26) if os.geteuid() == 0 else (os.geteuid(), os.getgroups()[-1] if os.getgroups() else os.getegid())
    os.chown(path, *owner)
    (backup,) = zone_records(link, [record()])["backups"]
    assert link.is_symlink() and "gpu-1" in path.read_text() and Path(backup).read_text() == ZONE
    for status in (path.stat(), os.stat(backup)):
        assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (0o640, *owner)


def test_extended_attributes_survive(tmp_path):
    """An SELinux label is one of them; an ACL is one that any user can set on any machine."""
    entries = [(1, 6, -1), (2, 4, os.geteuid()), (4, 4, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    path = write(tmp_path, {"db": ZONE})
    os.setxattr(path, "system.posix_acl_access", acl)
    before = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    zone_records(path, [record()])
    assert {name: os.getxattr(path, name) for name in os.listxattr(path)} == before != {}


def test_a_save_from_an_editor_in_between_is_not_overwritten(tmp_path):
    path = write(tmp_path, {"db": "theirs"})
    with pytest.raises(GpuFleetError, match="Someone else changed"):
        storage.replace_files({str(path): b"ours"}, {str(path): b"what we read"}, backup=True)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "theirs"


def test_a_lock_is_not_waited_for_without_end(tmp_path):
    path = write(tmp_path, {"db": ZONE})
    with storage.locked([str(path)], 1), pytest.raises(GpuFleetError, match="has held the lock"):
        zone_records(path, [record()], lock_timeout=0)


def test_eight_runs_at_once_lose_no_record(tmp_path):
    path = write(tmp_path, {"db": ZONE + "".join(f"h{n} TXT x\n" for n in range(2000))})

    def add(number):
        wished = [record(f"gpu-{number}.example.com", value=f"192.0.2.{30 + number}")]
        return succeeds(run_module("zone_records", {"path": path, "origin": "example.com", "records": wished}))

    with ThreadPoolExecutor(8) as pool:
        assert sorted(result["serial"] for result in pool.map(add, range(8))) == list(range(42, 50))
    assert sum(name.startswith("gpu-") for name, *_ in as_bind_reads(path)[0]) == 8


@pytest.mark.parametrize("file_format", FORMS)
def test_eight_runs_at_once_lose_no_host(tmp_path, file_format):
    path = write(tmp_path, next(iter(FORMS[file_format].values())))
    hosts = [host(f"gpu-{n}.example.com", f"52:54:00:00:00:{n}", f"192.0.2.{n}") for n in range(31, 39)]
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda each: dhcp_hosts(path, file_format, [each])["changed"], hosts))
    assert not dhcp_hosts(path, file_format, hosts)["changed"]


KILLED_AT_A_STEP = """
import os, signal, sys
from tests.unit.netconfig.helpers import record, zone_records
steps_left, fsync = int(sys.argv[2]), os.fsync
def fatal_fsync(descriptor):
    global steps_left
    steps_left -= 1
    if not steps_left:
        os.kill(os.getpid(), signal.SIGKILL)
    fsync(descriptor)
os.fsync = fatal_fsync
zone_records(sys.argv[1], [record()])
"""


@pytest.mark.parametrize("step", range(1, 7))
def test_a_kill_at_any_step_leaves_whole_files_and_the_next_run_finishes(tmp_path, step):
    """Two backups, two drafts and two replacements: the serial is in an include."""
    files = FORWARD["soa in an include"]
    path = write(tmp_path, files)
    records, serial = as_bind_reads(path)
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_STEP, path, str(step)], cwd=paths.CHECKOUT)
    assert killed.returncode == -signal.SIGKILL
    assert (path.read_text() == files["db"]) == (step < 6) and as_bind_reads(path)
    zone_records(path, [record()])
    assert len(as_bind_reads(path)[0] - records) == 1 and as_bind_reads(path)[1] > serial
    assert contents(tmp_path).keys() == files.keys()


@pytest.mark.parametrize("free_pages", [0, 3, 7], ids=["no room", "half a backup", "half a draft"])
def test_a_full_disk_leaves_the_old_file_whole(sandbox, free_pages):
    text = SUBNET + HOST + "#" * 4 * os.sysconf("SC_PAGESIZE") + "\n"
    sandbox.run(["mount", "--mkdir", "-t", "tmpfs", "-o", f"nr_blocks={5 + free_pages}", "tmpfs", "/run/small"])
    sandbox.run(["tee", "/run/small/conf"], stdin=text)
    result = run_module("dhcp_hosts", {"path": "/run/small/conf", "format": "isc", "hosts": [host()]}, sandbox=sandbox)
    assert "No space left on device. The old file is whole." in failure_of(result)
    assert sandbox.run(["cat", "/run/small/conf"]).stdout == text
    assert sandbox.run(["ls", "-A", "/run/small"]).stdout == "conf\n"
