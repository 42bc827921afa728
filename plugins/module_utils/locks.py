"""Locks between runs on one host. They are held on a folder, leave no file and end with their process."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from .errors import GpuFleetError


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def locked(folder: str | Path, timeout: float) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        deadline = time.monotonic() + timeout
        while not _take(descriptor):
            if time.monotonic() > deadline:
                raise GpuFleetError(f"Another run has held the lock on {folder} for {timeout:g} s. See `lslocks`.")
            time.sleep(0.05)
        yield
    finally:
        os.close(descriptor)
