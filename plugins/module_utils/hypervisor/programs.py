"""Runs the distribution's tools, which are in sbin and call others there."""

from __future__ import annotations

import os
import shlex
import shutil

from ..libvirt import virsh

# Enough to build an initramfs for each of many kernels.
TIMEOUT = 1800
SBIN = ["/usr/sbin", "/sbin"]


def _path() -> str:
    return os.pathsep.join([os.environ.get("PATH", os.defpath), *SBIN])


def is_installed(program: str) -> bool:
    return shutil.which(program, path=_path()) is not None


def run_program(command: list[str]) -> str:
    return virsh.run_program(["env", f"PATH={_path()}", *command], shlex.join(command), TIMEOUT).stdout
