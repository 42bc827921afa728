"""Calls libvirt through virsh, which every hypervisor has, unlike the Python binding."""

from __future__ import annotations

import shlex
import subprocess
import tempfile
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from ...errors import GpuFleetError
from ...programs import execute, find_program
from .domain import Domain, Platform, read_platform

TIMEOUT = 120
# Starting pins all of the guest's memory, which takes minutes for a terabyte.
START_TIMEOUT = 1800
COMMANDS_PER_CALL = 400


class ProgramError(GpuFleetError):
    """A program ran and reported a failure."""


def _failure(what: str, errors: str) -> ProgramError:
    said = "; ".join(line.removeprefix("error: ").rstrip(".") for line in errors.splitlines() if line.strip())
    return ProgramError(f"`{what}` failed: {said}.")


def run_program(command: list[str], what: str, timeout: float = TIMEOUT) -> subprocess.CompletedProcess[str]:
    if not find_program(command[0]):
        raise GpuFleetError(
            f"{command[0]} is not installed on the hypervisor. Install libvirt-client and qemu-img "
            "(on Debian libvirt-clients and qemu-utils)."
        )
    done = execute(command, what, timeout)
    if done.returncode:
        raise _failure(what, done.stderr)
    return done


class Virsh:
    def __init__(self, uri: str) -> None:
        uri = uri.strip() or "qemu:///system"
        try:
            host = urlsplit(uri).hostname
        except ValueError as error:
            raise GpuFleetError(f"{uri!r} is not a libvirt URI such as qemu:///system: {error}.") from None
        if host not in (None, "localhost", "127.0.0.1", "::1"):
            raise GpuFleetError(
                f"The libvirt URI leads to {host}, but cards and disks are looked for where the module runs. "
                "Run the task on the hypervisor (delegate_to), with qemu:///system."
            )
        self.uri = uri

    def _run(self, *arguments: str, timeout: float = TIMEOUT) -> subprocess.CompletedProcess[str]:
        what = f"virsh {arguments[0].split()[0]}"
        return run_program(["virsh", "--quiet", "--connect", self.uri, *arguments], what, timeout)

    def _run_all(self, commands: Sequence[str]) -> str:
        """Many commands to a process, since starting one costs more than any of these."""
        output = ""
        for start in range(0, len(commands), COMMANDS_PER_CALL):
            done = self._run(" ; ".join(commands[start : start + COMMANDS_PER_CALL]))
            if "error:" in done.stderr:  # the exit status is only the last command's
                raise _failure(f"virsh {commands[0].split()[0]}", done.stderr)
            output += done.stdout
        return output

    @cached_property
    def platform(self) -> Platform:
        return read_platform(ET.fromstring(self._run("capabilities").stdout))

    @cached_property
    def active_networks(self) -> list[str]:
        return [line.strip() for line in self._run("net-list", "--name").stdout.splitlines()]

    def _read_domains(self) -> list[Domain]:
        selections = ("--all", "", "--all --autostart", "--state-paused")
        lists = self._run_all([f"list --uuid {selection} ; echo /" for selection in selections]).split("/")
        everyone, active, autostart, paused = (uuids.split() for uuids in lists[:-1])
        # Without --security-info, defining an edited domain would drop its console's password.
        dumps = [f"dumpxml {uuid} --inactive --security-info" for uuid in everyone]
        dumps += [f"dumpxml {uuid}" for uuid in active]
        roots = list(ET.fromstring(f"<all>{self._run_all(dumps)}</all>"))
        if len(roots) != len(dumps):  # a domain that is overlooked may hold a card
            raise ProgramError(f"`virsh dumpxml` gave {len(roots)} of {len(dumps)} definitions.")
        live = dict(zip(active, roots[len(everyone) :]))
        return [Domain(root, live.get(uuid), uuid in autostart, uuid in paused) for uuid, root in zip(everyone, roots)]

    def domains(self) -> list[Domain]:
        """Every domain: running or stopped, persistent or transient."""
        for _ in range(3):  # one may have gone between the list and its XML
            try:
                return self._read_domains()
            except ProgramError as error:
                problem = error
        raise GpuFleetError(
            f"Cannot use libvirt at {self.uri}: {problem} Check `systemctl status virtqemud.socket libvirtd`, "
            "and that the task runs with become."
        )

    def define(self, *definitions: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            files = {Path(folder, f"{number}.xml"): xml for number, xml in enumerate(definitions)}
            for file, xml in files.items():
                file.write_text(xml, encoding="utf-8")
            self._run_all([f"define {shlex.quote(str(file))}" for file in files])

    def is_active(self, name: str) -> bool:
        return name in self._run("list", "--name").stdout.splitlines()

    def start(self, name: str) -> None:
        self._unless_done("start", name, active=True)

    def shut_down(self, name: str) -> None:
        self._unless_done("shutdown", name, active=False)

    def power_off(self, name: str) -> None:
        self._unless_done("destroy", name, active=False)

    def _unless_done(self, command: str, name: str, active: bool) -> None:
        try:
            self._run(command, name, timeout=START_TIMEOUT)
        except ProgramError:
            if self.is_active(name) != active:  # otherwise the guest or another run was quicker
                raise

    def set_autostart(self, *settings: tuple[str, bool]) -> None:
        self._run_all([f"autostart {name}{'' if wanted else ' --disable'}" for name, wanted in settings])

    def undefine(self, name: str) -> None:
        command = ["undefine", name, "--managed-save", "--snapshots-metadata"]
        try:
            self._run(*command, "--nvram")
        except ProgramError as error:
            # QEMU's driver insists on the flag for a UEFI domain, and drivers without NVRAM refuse it.
            if "unsupported flags" not in str(error):
                raise
            self._run(*command)
