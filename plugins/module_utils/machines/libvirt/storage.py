"""A hypervisor's folder of boot images, disks and Ignition files. Each file appears whole or not at all."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Callable

from ...errors import GpuFleetError
from ...locks import locked
from ...programs import find_program
from ..disk_record import DiskRecord
from .boot_image import DOWNLOAD_SECONDS, BootImage, digest, fetch
from .virsh import START_TIMEOUT, run_program


def default_folder() -> Path:
    # SELinux lets QEMU use files under these two.
    base = Path("/var/lib") if os.geteuid() == 0 else Path.home() / ".local/share"
    return base / "libvirt/images/gpufleet"


def _make_folder(folder: Path) -> None:
    """QEMU must be able to pass through, whatever the umask."""
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir(exist_ok=True)
        missing.chmod(0o711)


def check_writable(folder: Path, what: str) -> None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise GpuFleetError(f"{what} go in {folder}, but {nearest} is not a folder that this user can write to.")


def record_file(disk: Path) -> Path:
    return disk.with_suffix(".cluster")


def read_record(disk: Path) -> DiskRecord | None:
    file = record_file(disk)
    return DiskRecord.found_in(file.read_text(errors="replace")) if file.exists() else None


class Storage:
    def __init__(self, folder: Path, find_owner: Callable[[], tuple[int, int] | None]) -> None:
        self.folder = folder
        self._obtained: dict[BootImage, Path | GpuFleetError] = {}
        self._find_owner = find_owner
        self._virtual_sizes: dict[Path, int] = {}

    def disk(self, name: str) -> Path:
        return self.folder / f"{name}.qcow2"

    def ignition_file(self, name: str) -> Path:
        return self.folder / f"{name}.ign"

    def _cached(self, image: BootImage) -> Path:
        return self.folder / "boot-images" / image.cache_name()

    def check_can_make_disk(self, image: BootImage | None) -> None:
        check_writable(self.folder, "Disks")
        if not find_program("qemu-img"):
            raise GpuFleetError("qemu-img is not installed on the hypervisor (on Debian it is in qemu-utils).")
        if image and not (image.sha256 and self._cached(image).exists()):
            image.check_available()

    def obtain(self, image: BootImage) -> Path:
        """The image's file, fetched unless an earlier run, or one beside this, has done so. A run tries once."""
        if image not in self._obtained:
            try:
                self._obtained[image] = self._cache(image)
            except GpuFleetError as error:
                self._obtained[image] = error
        if isinstance(obtained := self._obtained[image], GpuFleetError):
            raise obtained
        return obtained

    def _cache(self, image: BootImage) -> Path:
        cached = self._cached(image)
        _make_folder(cached.parent)
        with locked(cached.parent, DOWNLOAD_SECONDS):
            if cached.exists() and image.uncompressed_sha256:
                with cached.open("rb") as file:
                    if digest(file) != image.uncompressed_sha256:
                        cached.unlink()
            if not cached.exists():
                fetch(image, cached)
        return cached

    @contextlib.contextmanager
    def _draft(self, file: Path) -> Iterator[Path]:
        """A file that only QEMU's user can read from its first byte, and that takes `file`'s place when done."""
        draft = file.with_name(f".{file.name}.part")
        draft.unlink(missing_ok=True)
        draft.touch(0o600, exist_ok=False)
        try:
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            if os.geteuid() == 0 and (owner := self._find_owner()):
                os.chown(draft, *owner)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)

    def make_disk(self, disk: Path, image: Path | None, size_gib: int) -> None:
        """A full copy, so that the boot image can be deleted. A disk that exists is never touched."""
        _make_folder(disk.parent)
        with locked(disk.parent, START_TIMEOUT):
            if disk.exists():
                return
            with self._draft(disk) as draft:
                if image is None:
                    _qemu_img("create", "-f", "qcow2", draft, f"{size_gib}G")
                    return
                _qemu_img("convert", "-f", "qcow2", "-O", "qcow2", image, draft)
                if image not in self._virtual_sizes:
                    self._virtual_sizes[image] = json.loads(_qemu_img("info", "--output=json", draft))["virtual-size"]
                if self._virtual_sizes[image] < size_gib * 2**30:
                    _qemu_img("resize", "-f", "qcow2", draft, f"{size_gib}G")

    def write_record(self, disk: Path, record: DiskRecord | None) -> None:
        if record:
            self.write_file(record_file(disk), f"{record}\n".encode())
        else:
            record_file(disk).unlink(missing_ok=True)

    def write_file(self, file: Path, content: bytes) -> None:
        _make_folder(file.parent)
        with locked(file.parent, START_TIMEOUT), self._draft(file) as draft:
            draft.write_bytes(content)


def _qemu_img(command: str, *arguments: str | Path) -> str:
    return run_program(["qemu-img", command, *map(str, arguments)], f"qemu-img {command}", START_TIMEOUT).stdout
