"""Locks, backups and atomic replacement of files.

Every name made here ends in a tilde, which dnsmasq skips when it reads a whole folder.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timezone

from .. import locks
from ..errors import GpuFleetError
from .workspace import Workspace, read_bytes, real_path


@contextlib.contextmanager
def locked(paths: Iterable[str], timeout: float) -> Iterator[None]:
    """Locks the folders, because the files themselves get replaced. The lock ends with its process."""
    with contextlib.ExitStack() as held:
        for folder in sorted({os.path.dirname(real_path(path)) for path in paths}):
            try:
                held.enter_context(locks.locked(folder, timeout))
            except OSError as error:
                raise GpuFleetError(f"Cannot lock the folder {folder}: {error.strerror}.") from None
        yield


def _beside(path: str, purpose: str) -> str:
    folder, name = os.path.split(real_path(path))
    return os.path.join(folder, f".{name}.gpufleet-{purpose}~")


def _discard(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


class Marker:
    """An empty file beside another, which tells the next run what a killed one still had to do."""

    def __init__(self, path: str, purpose: str) -> None:
        self.path = _beside(path, purpose)

    def is_set(self) -> bool:
        return os.path.lexists(self.path)

    def set(self) -> None:
        try:
            os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600))
        except OSError as error:
            raise GpuFleetError(f"Cannot write {self.path}: {error.strerror}. Nothing was changed.") from None

    def clear(self) -> None:
        _discard(self.path)


@contextlib.contextmanager
def pending(markers: Iterable[Marker]) -> Iterator[None]:
    """Sets the reminders before an edit. If the edit fails, clears those that an earlier run had not set."""
    with contextlib.ExitStack() as on_failure:
        for marker in markers:
            if not marker.is_set():
                marker.set()
                on_failure.callback(marker.clear)
        yield
        on_failure.pop_all()


def _attributes(file: str | int) -> dict[str, bytes]:
    """Extended attributes, such as the SELinux label and the ACL, but no signature of the old content."""
    try:
        names = os.listxattr(file)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {name: os.getxattr(file, name) for name in names if name not in ("security.ima", "security.evm")}


def _write_like(model: str, path: str, content: bytes) -> None:
    status = os.stat(model)
    _discard(path)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        descriptor = file.fileno()
        os.fchown(descriptor, status.st_uid, status.st_gid)
        wanted, inherited = _attributes(model), _attributes(descriptor)
        for name in inherited.keys() - wanted.keys():
            os.removexattr(descriptor, name)
        for name, value in wanted.items() - inherited.items():
            os.setxattr(descriptor, name, value)
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
        os.fsync(descriptor)


def _sync_folder(path: str) -> None:
    descriptor = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_files(contents: Mapping[str, bytes], expected: Mapping[str, bytes], backup: bool = False) -> list[str]:
    """Writes every draft before it replaces any file, so a full disk changes nothing. Returns the backups."""
    stamp = datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%S.%fZ")
    backups: list[str] = []
    replaced: list[str] = []
    try:
        for path, content in contents.items():
            draft = _beside(path, "draft")
            if backup:
                _write_like(path, draft, expected[path])
                os.rename(draft, f"{path}.{stamp}~")
                backups.append(f"{path}.{stamp}~")
            _write_like(path, draft, content)
        for path in contents:
            if read_bytes(path) != expected[path]:
                raise GpuFleetError(f"Someone else changed {path} just now. It was left as they saved it: run again.")
        for path in contents:
            os.rename(_beside(path, "draft"), path)
            replaced.append(path)
            _sync_folder(path)
    except OSError as error:
        outcome = f"Only {', '.join(replaced)} changed." if replaced else "The old file is whole."
        raise GpuFleetError(f"Cannot write {path}: {error.strerror}. {outcome}") from None
    finally:
        for leftover in [_beside(path, "draft") for path in contents] + ([] if replaced else backups):
            with contextlib.suppress(OSError):
                os.unlink(leftover)
    return backups


def save(workspace: Workspace, backup: bool) -> list[str]:
    return replace_files({path: workspace.content(path) for path in workspace.changed()}, workspace.originals, backup)


def restore(workspace: Workspace) -> None:
    written = {path: workspace.content(path) for path in workspace.changed()}
    replace_files({path: workspace.originals[path] for path in written}, written)


def hard_link_warnings(workspace: Workspace) -> list[str]:
    return [
        f"{path} has other hard links, which keep the old content."
        for path in workspace.changed()
        if os.path.exists(path) and os.stat(path).st_nlink > 1
    ]
