"""Saves an edit and restarts a server that reads its files at start: dhcpd, Kea or dnsmasq."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Callable

from ..errors import GpuFleetError
from ..programs import find_program
from .options import Options, given
from .storage import Marker, pending, restore, save
from .tools import run_tool
from .workspace import BOM, Workspace

SERVICE_ARGUMENTS: dict[str, Any] = {
    "service": {"type": "str"},
    "restart_command": {"type": "list", "elements": "str"},
}
# systemd calls a simple service active before it has read its configuration.
SETTLING_SECONDS = 1.0
# Kea's checker also looks for interfaces and hook libraries, which a copy of the file on another host cannot show.
_HOST_SPECIFIC_ERROR = re.compile(r"interface '[^']*' doesn't exist in the system|cannot open shared object file")


@dataclass(frozen=True)
class Service:
    """A systemd unit, a command that restarts the server, or both."""

    unit: str | None
    restart_command: Sequence[str] = ()

    @classmethod
    def of(cls, params: dict[str, Any]) -> Service | None:
        unit = params["service"].strip() if given(params["service"]) else None
        if unit and not re.fullmatch(r"\w[\w:.@\\-]*", unit):
            raise GpuFleetError(f"service: {unit[:80]!r} is not the name of a systemd unit.")
        return cls(unit, params["restart_command"] or ()) if unit or params["restart_command"] else None

    def require_running(self) -> None:
        if not self.unit:
            return
        try:
            run_tool(["systemctl", "is-active", self.unit])
        except GpuFleetError as error:
            raise GpuFleetError(
                f"The service {self.unit} is not running ({error}). See `journalctl -u {self.unit}`, "
                "or set service if the unit has another name here."
            ) from None

    def restart(self) -> None:
        run_tool(self.restart_command or ["systemctl", "restart", str(self.unit)])
        if self.unit:
            time.sleep(SETTLING_SECONDS)
            self.require_running()


def already_broken(error: GpuFleetError, workspace: Workspace) -> GpuFleetError:
    marked = [path for path, content in workspace.originals.items() if content.startswith(BOM.encode())]
    hint = "".join(f" {path} starts with a byte order mark: save it without one." for path in marked)
    return GpuFleetError(f"The server's checker rejects the files as they are, so nothing was changed. {error}{hint}")


@contextlib.contextmanager
def undone_if_rejected(workspace: Workspace) -> Iterator[None]:
    """Restores the old files if the check inside this block fails."""
    try:
        yield
    except GpuFleetError as error:
        restore(workspace)
        raise GpuFleetError(f"The server's checker rejected the edit, which was undone. {error}") from None


@dataclass
class Deployment:
    workspace: Workspace
    main_file: str
    checker: Sequence[str]
    service: Service | None
    options: Options
    verify: Callable[[], None] = lambda: None
    # The server's answers are behind its files.
    is_stale: bool = False

    @staticmethod
    def is_unfinished(main_file: str) -> bool:
        """Whether a run was killed between its edit and its restart."""
        return Marker(main_file, "restart").is_set()

    def run(self, warnings: list[str]) -> dict[str, Any]:
        """The module's result. The caller holds the lock."""
        result = self.options.review(self.workspace, warnings)
        unfinished = Marker(self.main_file, "restart")
        resuming = bool(self.service) and unfinished.is_set()
        if not (result["changed"] or resuming or self.is_stale):
            return result
        if self.checker and not find_program(self.checker[0]):
            result["warnings"].append(f"{self.checker[0]} is not installed, so it has not checked {self.main_file}.")
            self.checker = ()
        try:
            self._check()
        except GpuFleetError as error:
            if self.service or not _HOST_SPECIFIC_ERROR.search(str(error)):
                raise already_broken(error, self.workspace) from None
            result["warnings"].append(f"{self.main_file} needs what this host lacks, so it is not checked. {error}")
            self.checker = ()
        # A server that is down on purpose stays down; one that a killed run stopped must come back.
        if self.service and not resuming:
            self.service.require_running()
        if not self.options.check_mode:
            result["backups"] = self._deploy(unfinished)
        return {**result, "changed": True}

    def _check(self) -> None:
        if self.checker:
            run_tool(self.checker, os.path.dirname(self.main_file))

    def _deploy(self, unfinished: Marker) -> list[str]:
        with pending([unfinished] if self.service else []):
            backups = save(self.workspace, self.options.backup)
            with undone_if_rejected(self.workspace):
                self._check()
        if self.service:
            try:
                self.service.restart()
                self.verify()
            except GpuFleetError as error:
                raise GpuFleetError(f"{error} {self._undo(self.service, unfinished)}", backups=backups) from None
            unfinished.clear()
        return backups

    def _undo(self, service: Service, unfinished: Marker) -> str:
        try:
            restore(self.workspace)
        except GpuFleetError as error:
            return f"The edit could not be undone: {error}"
        try:
            service.restart()
        except GpuFleetError as error:
            return f"The edit was undone, but the server does not restart with the old files either: {error}"
        unfinished.clear()
        return "The edit was undone, and the server runs with the old files."
