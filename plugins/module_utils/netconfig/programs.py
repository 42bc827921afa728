"""Runs the servers' own tools."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence

from ..errors import GpuFleetError
from .workspace import without_secrets

TIMEOUT = 120


def find_program(name: str) -> str | None:
    """Also in sbin, which the PATH of sudo or of an ordinary user may lack."""
    folders = [os.environ.get("PATH", os.defpath), "/usr/local/sbin", "/usr/sbin", "/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders))


def run_program(command: Sequence[str], folder: str | None = None) -> str:
    """Its output. Raises, with the end of what it printed, unless it succeeds."""
    if len(command) == 1 and not find_program(command[0]):
        command = command[0].split() or command  # typed as one string, as in a survey
    line = shlex.join(command)
    program = find_program(command[0])
    if not program:
        raise GpuFleetError(f"`{line}` cannot run: {command[0]} is not installed.")
    try:
        done = subprocess.run(
            [program, *command[1:]],
            cwd=folder,
            env={**os.environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise GpuFleetError(f"`{line}` did not end within {TIMEOUT} s.") from None
    except OSError as error:
        raise GpuFleetError(f"`{line}` cannot run: {error.strerror}.") from None
    if done.returncode:
        said = without_secrets((done.stdout + done.stderr).decode("utf-8", "replace"))
        raise GpuFleetError(f"`{line}` failed with status {done.returncode}: {' '.join(said.split())[-800:]}")
    return done.stdout.decode("latin-1")
