import os
import stat

import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.locks import locked
from plugins.module_utils.machines.libvirt.boot_image import choose_image
from plugins.module_utils.machines.libvirt.storage import Storage


@pytest.mark.parametrize("umask", [0o000, 0o077])
def test_qemu_alone_can_read_the_ignition_whatever_the_umask(tmp_path, umask):
    storage = Storage(tmp_path / "images/gpufleet", lambda: (107, 107))
    file, earlier = storage.ignition_file("gpu-1"), os.umask(umask)
    try:
        storage.write_file(file, b"{}")
    finally:
        os.umask(earlier)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, *file.parents[:2])] == [0o600, 0o711, 0o711]
    # Under any other user than root, QEMU runs as that user.
    assert file.stat().st_uid == (os.geteuid() or 107)


def test_a_lock_that_stays_held_ends_the_wait(tmp_path):
    with locked(tmp_path, 1), pytest.raises(GpuFleetError, match="Another run"), locked(tmp_path, 0.1):
        pass


@pytest.mark.parametrize(
    ("location", "checksum", "cause"),
    [
        ("rhcos.qcow2", None, "nor an absolute path"),
        ("ftp://mirror.example.com/rhcos.qcow2", "0" * 64, "nor an absolute path"),
        ("https://mirror.example.com/my rhcos.qcow2?signature=hunter2", "0" * 64, "nor an absolute path"),
        ("https://mirror.example.com:http/rhcos.qcow2", "0" * 64, "not valid"),
        ("https://me:hunter2@mirror.example.com/rhcos.qcow2", "0" * 64, "holds a login"),
        ("/rhcos.qcow2", "md5:d41d8cd9", "not a SHA-256"),
    ],
)
def test_an_image_that_cannot_work_is_refused_without_fetching(location, checksum, cause):
    with pytest.raises(GpuFleetError, match=cause) as refusal:
        choose_image([], "x86_64", location, checksum, True)
    assert "hunter2" not in str(refusal.value)
