"""All talk with libvirt. Its command-line client is on every hypervisor; its Python binding is not."""

from __future__ import annotations

import subprocess
import tempfile
import xml.etree.ElementTree as ET
from urllib.parse import urlsplit

from ...errors import GpuFleetError
from ...programs import execute, find_program
from .domain import Domain, Platform, read_platform

TIMEOUT = 120
# Starting pins all of the guest's memory, which takes minutes for a terabyte.
START_TIMEOUT = 1800
DOMAINS_PER_CALL = 200


class ProgramError(GpuFleetError):
    """A program ran and reported a failure."""


def run_program(command: list[str], what: str, timeout: float = TIMEOUT) -> subprocess.CompletedProcess[str]:
    if not find_program(command[0]):
        raise GpuFleetError(
            f"{command[0]} is not installed on the hypervisor. Install libvirt-client and qemu-img "
            "(on Debian libvirt-clients and qemu-utils)."
        )
    done = execute(command, what, timeout)
    if done.returncode:
        said = "; ".join(line.removeprefix("error: ").rstrip(".") for line in done.stderr.splitlines() if line.strip())
        raise ProgramError(f"`{what}` failed: {said}.")
    return done


class Virsh:
    def __init__(self, uri: str) -> None:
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

    def platform(self) -> Platform:
        try:
            return read_platform(ET.fromstring(self._run("capabilities").stdout))
        except ProgramError as error:
            raise GpuFleetError(
                f"Cannot use libvirt at {self.uri}: {error} Check `systemctl status virtqemud.socket libvirtd`, "
                "and that the task runs with become."
            ) from None

    def active_networks(self) -> list[str]:
        return [line.strip() for line in self._run("net-list", "--name").stdout.splitlines()]

    def _lists(self, *selections: str) -> list[list[str]]:
        done = self._run("; echo /; ".join(f"list --uuid {selection}" for selection in selections))
        if "error:" in done.stderr:
            raise ProgramError(f"`virsh list` failed: {done.stderr.strip()}")
        return [part.split() for part in done.stdout.split("/")]

    def _dumps(self, uuids: list[str], options: str) -> dict[str, ET.Element]:
        found = {}
        for start in range(0, len(uuids), DOMAINS_PER_CALL):
            done = self._run("; ".join(f"dumpxml {u} {options}" for u in uuids[start : start + DOMAINS_PER_CALL]))
            found.update({root.findtext("uuid", ""): root for root in ET.fromstring(f"<all>{done.stdout}</all>")})
            # The exit status is only the last command's, and a domain that is overlooked may hold a card.
            if len(found) < min(len(uuids), start + DOMAINS_PER_CALL):
                raise ProgramError(f"`virsh dumpxml` failed: {done.stderr.strip()}")
        return found

    def _read_domains(self) -> list[Domain]:
        everyone, active, autostart, paused = self._lists("--all", "", "--all --autostart", "--state-paused")
        # Without --security-info, defining an edited domain would drop its console's password.
        configs, live = self._dumps(everyone, "--inactive --security-info"), self._dumps(active, "")
        return [Domain(config, live.get(uuid), uuid in autostart, uuid in paused) for uuid, config in configs.items()]

    def domains(self) -> list[Domain]:
        """Every domain: running or stopped, persistent or transient."""
        for _ in range(2):
            try:
                return self._read_domains()
            except ProgramError:
                continue  # one may have gone between the list and its XML
        return self._read_domains()

    def define(self, xml: str) -> None:
        with tempfile.NamedTemporaryFile("w", suffix=".xml", encoding="utf-8") as file:
            file.write(xml)
            file.flush()
            self._run("define", file.name)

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

    def set_autostart(self, name: str, wanted: bool) -> None:
        self._run("autostart", name, *([] if wanted else ["--disable"]))

    def undefine(self, name: str) -> None:
        command = ["undefine", name, "--managed-save", "--snapshots-metadata"]
        try:
            self._run(*command, "--nvram")
        except ProgramError as error:
            # QEMU's driver insists on the flag for a UEFI domain, and drivers without NVRAM refuse it.
            if "unsupported flags" not in str(error):
                raise
            self._run(*command)
