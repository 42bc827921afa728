"""The files of a folder or an archive that someone else made. Nothing is unpacked to disk, and no link is followed."""

from __future__ import annotations

import gzip
import os
import re
import stat
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, Callable

from ....errors import GpuFleetError

MIB = 1 << 20
MAX_FILE, MAX_LOG, MAX_ARCHIVE, MAX_FILES = 64 * MIB, 4 * MIB, 1024 * MIB, 200_000
_READ = re.compile(r"\.(ya?ml|json|log|txt|descr|missing)$|(^|/)timestamp$")
_LOG = (".log", ".txt")


@dataclass(frozen=True)
class File:
    # When it was last written.
    time: float
    read: Callable[[], bytes]

    def text(self) -> str:
        return self.read().decode("utf-8-sig", "replace")


def _content(stream: IO[bytes], name: str, size: int) -> bytes:
    """Of a long log, its end."""
    if name.endswith(_LOG) and size > MAX_LOG:
        stream.seek(size - MAX_LOG)
        return stream.read(MAX_LOG).partition(b"\n")[2]
    return stream.read(MAX_FILE)


def _refuse_size(name: str) -> bytes:
    raise GpuFleetError(f"{name} is larger than {MAX_FILE // MIB} MiB. Take it out, and diagnose the rest.")


def _read_file(path: str, size: int) -> bytes:
    if size > MAX_FILE and not path.endswith(_LOG):
        _refuse_size(path)
    try:
        with open(path, "rb") as stream:
            return _content(stream, path, size)
    except OSError as error:
        raise GpuFleetError(f"Cannot read {path}: {error.strerror}.") from None


def _in_folder(folder: Path) -> Iterator[tuple[str, File | None]]:
    def refuse(error: OSError) -> None:
        raise error

    for parent, _folders, names in os.walk(folder, onerror=refuse):
        for path in (os.path.join(parent, name) for name in sorted(names)):
            found = os.lstat(path)
            is_read = stat.S_ISREG(found.st_mode) and _READ.search(path)
            file = File(found.st_mtime, partial(_read_file, path, found.st_size)) if is_read else None
            # With the folder's own name, since it may be a part of the layout.
            yield os.path.relpath(path, folder.parent), file


class _Bounded:
    """Keeps tarfile from reading as much as a header tells it to."""

    def __init__(self, stream: Any, path: Path) -> None:
        self._stream, self._path, self.tell = stream, path, stream.tell

    def refuse(self) -> None:
        raise GpuFleetError(
            f"{self._path} unpacks to more than {MAX_ARCHIVE // MIB} MiB, or has a header of more than "
            f"{MAX_FILE // MIB} MiB. If you trust it, unpack it and name the folder."
        )

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_FILE or self.tell() > MAX_ARCHIVE:
            self.refuse()
        return bytes(self._stream.read(size))

    def seek(self, position: int) -> None:
        if position > MAX_ARCHIVE:
            self.refuse()
        self._stream.seek(position)

    def seekable(self) -> bool:
        return True


def _in_archive(path: Path) -> Iterator[tuple[str, File | None]]:
    with open(path, "rb") as raw:
        is_packed = raw.peek(2)[:2] == b"\x1f\x8b"
        bounded: Any = _Bounded(gzip.GzipFile(fileobj=raw) if is_packed else raw, path)
        with tarfile.open(fileobj=bounded, mode="r:") as tar:
            for member in tar:
                name, file = member.name, None
                if member.isreg() and not member.issparse() and _READ.search(name):
                    if member.size > MAX_FILE and not name.endswith(_LOG):
                        file = File(member.mtime, partial(_refuse_size, f"{name} in {path}"))
                    elif stream := tar.extractfile(member):
                        file = File(member.mtime, partial(bytes, _content(stream, name, member.size)))
                yield name, file
        # Only the end of a gzip stream shows whether it is whole.
        while is_packed and bounded.read(MIB):
            pass


def read_files(path: Path) -> dict[str, File]:
    """By their names, each of which starts with a slash."""
    files = {}
    try:
        if not (path.is_dir() or path.is_file()):
            raise GpuFleetError(f"There is no file or folder {path}. Name a support bundle or a must-gather folder.")
        for count, (name, file) in enumerate(_in_folder(path) if path.is_dir() else _in_archive(path)):
            if count >= MAX_FILES:
                raise GpuFleetError(f"{path} has more than {MAX_FILES} files. Name the folder of one must-gather.")
            if file:
                files[f"/{name}"] = file
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise GpuFleetError(f"{path} is no whole .tar.gz or .tar file: {error}. Copy it again, or unpack it.") from None
    except OSError as error:
        raise GpuFleetError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
    return files
