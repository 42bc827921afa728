"""Runs the servers' own tools."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from ..errors import GpuFleetError
from ..programs import execute, find_program
from .workspace import without_secrets

TIMEOUT = 120


def run_tool(command: Sequence[str], folder: str | None = None) -> str:
    """Its output, byte for byte. Raises, with the end of what it printed, unless it succeeds."""
    if len(command) == 1 and not find_program(command[0]):
        command = command[0].split() or command  # typed as one string, as in a survey
    line = shlex.join(command)
    done = execute(command, line, TIMEOUT, folder, "latin-1")
    if done.returncode:
        said = without_secrets((done.stdout + done.stderr).encode("latin-1").decode("utf-8", "replace"))
        raise GpuFleetError(f"`{line}` failed with status {done.returncode}: {' '.join(said.split())[-800:]}")
    return done.stdout
