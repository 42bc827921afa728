"""Starts the programs of a managed host."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from typing import Callable

from .errors import GpuFleetError

# The PATH of sudo or of an ordinary user may lack these.
SBIN = ["/usr/local/sbin", "/usr/sbin", "/sbin"]


def _search_path() -> str:
    return os.pathsep.join([os.environ.get("PATH", os.defpath), *SBIN])


def find_program(name: str) -> str | None:
    return shutil.which(name, path=_search_path())


def execute(
    command: Sequence[str], what: str, timeout: float, folder: str | None = None
) -> subprocess.CompletedProcess[str]:
    """`what` names it in errors. Its messages are in English, and its exit status is the caller's to judge."""
    if not (program := find_program(command[0])):
        raise GpuFleetError(f"`{what}` cannot run: {command[0]} is not installed.")
    try:
        return subprocess.run(
            [program, *command[1:]],
            cwd=folder,
            env={**os.environ, "PATH": _search_path(), "LC_ALL": "C.UTF-8", "LANGUAGE": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise GpuFleetError(f"`{what}` gave no answer in {timeout:g} s.") from None
    except OSError as error:
        raise GpuFleetError(f"`{what}` cannot run: {error.strerror}.") from None


def output_of(
    command: Sequence[str], timeout: float, folder: str | None = None, censor: Callable[[str], str] = str
) -> str:
    """Unless it succeeds, raises with the end of what it printed, as `censor` leaves that."""
    line = shlex.join(command)
    done = execute(command, line, timeout, folder)
    if done.returncode:
        said = censor(done.stdout + done.stderr)
        raise GpuFleetError(f"`{line}` failed with status {done.returncode}: {' '.join(said.split())[-800:]}")
    return done.stdout
