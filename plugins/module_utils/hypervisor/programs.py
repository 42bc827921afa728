"""Runs the distribution's tools."""

from __future__ import annotations

import shlex

from ..errors import GpuFleetError
from ..programs import execute

# Enough to build an initramfs for each of many kernels.
TIMEOUT = 1800


def run_program(command: list[str]) -> str:
    done = execute(command, shlex.join(command), TIMEOUT)
    if done.returncode:
        raise GpuFleetError(f"`{shlex.join(command)}` failed: {' '.join(done.stderr.split())[-800:]}")
    return done.stdout
