"""rndc and named-checkzone."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import GpuFleetError
from ..storage import Marker
from ..tools import run_tool
from ..workspace import Workspace
from .named_conf import ZoneFile
from .query import NameServer
from .serial import is_later
from .zone import Zone

CHECKER = "named-checkzone"


def dump(file: ZoneFile, directory: str | None, with_journal: bool = False) -> str:
    """The zone as BIND reads it. Raises if it would not load."""
    journal = ["-J", file.journal_path] if with_journal else []
    where = ["-w", directory or os.path.dirname(file.path)]
    # The full integrity check would look up other zones' names.
    text = run_tool([CHECKER, "-i", "local", *where, *journal, "-D", "-o", "-", file.origin, file.path])
    return "".join(line for line in text.splitlines(True) if line.split(None, 3)[2:3] == ["IN"])


@dataclass(frozen=True)
class ZoneStatus:
    serial: int
    is_signed: bool
    is_dynamic: bool
    is_frozen: bool


@dataclass(frozen=True)
class BindServer:
    rndc_command: Sequence[str]
    name_server: NameServer

    def _rndc(self, verb: str, file: ZoneFile) -> str:
        return run_tool([*self.rndc_command, verb, file.origin, *(["IN", file.view] if file.view else [])])

    def status(self, file: ZoneFile) -> ZoneStatus:
        try:
            lines = self._rndc("zonestatus", file).splitlines()
        except GpuFleetError as error:
            raise GpuFleetError(f"BIND does not serve the zone {file.origin}, or is not running. {error}") from None
        facts = dict(line.split(": ", 1) for line in lines if ": " in line)
        if facts.get("type") not in ("primary", "master") or not facts.get("serial", "").isdecimal():
            raise GpuFleetError(f"BIND is not the primary of {file.origin}: its type is {facts.get('type')}.")
        return ZoneStatus(int(facts["serial"]), *(facts.get(key) == "yes" for key in ("secure", "dynamic", "frozen")))

    def require_answers(self, file: ZoneFile, status: ZoneStatus) -> None:
        """An edit could not be verified on a server that shows us another zone of this name, or none."""
        reply = self.name_server.ask(file.origin, "SOA")
        serials = reply.values("SOA") if reply.is_authoritative else []
        if not serials or not (serials == [str(status.serial)] or status.is_dynamic or status.is_signed):
            seen = f"serial {serials[0]}" if serials else f"{reply.status} without authority"
            raise GpuFleetError(
                f"{self.name_server} answers {seen} for {file.origin}, but the zone to edit has serial "
                f"{status.serial}. Set server, port or source_address so that queries reach its view."
            )

    def reload(self, file: ZoneFile) -> None:
        self._rndc("reload", file)

    @staticmethod
    def is_left_frozen(file: ZoneFile) -> bool:
        """By a run of ours that was killed, and not by a person who is editing."""
        return Marker(file.path, "thaw").is_set()

    def freeze(self, file: ZoneFile) -> None:
        """Returns once the file holds every update: named writes it some time after rndc has ended."""
        if not self.status(file).is_frozen:
            Marker(file.path, "thaw").set()
            self._rndc("freeze", file)
        served, deadline = self.status(file).serial, time.monotonic() + self.name_server.wait_timeout
        while is_later(served, Zone(Workspace(), file.path, file.origin, file.directory).serial):
            if time.monotonic() > deadline:
                raise GpuFleetError(f"BIND froze {file.origin} but has not written serial {served} to {file.path}.")
            time.sleep(0.1)

    def thaw(self, file: ZoneFile) -> None:
        """Does nothing to a zone that we did not freeze."""
        if self.is_left_frozen(file):
            try:
                self._rndc("thaw", file)
            except GpuFleetError as error:
                raise GpuFleetError(f"{file.origin} is still frozen, and takes no updates. {error}") from None
            Marker(file.path, "thaw").clear()
