"""Finds the zones of a BIND server in its configuration."""

from __future__ import annotations

import contextlib
import glob
import ipaddress
import os
from collections.abc import Iterator
from dataclasses import dataclass

from ...errors import GpuFleetError
from ..braces import NAMED, Statement, parse
from ..source import shown
from ..workspace import Includes, Workspace, path_in_file, real_path
from .names import absolute


@dataclass(frozen=True)
class ZoneFile:
    origin: str
    path: str
    view: str | None = None
    directory: str | None = None
    journal: str | None = None
    is_dynamic: bool = False
    # Why its records cannot be edited here.
    obstacle: str | None = None

    @property
    def journal_path(self) -> str:
        return self.journal or f"{self.path}.jnl"


def _directory(root: Statement) -> str:
    options = root.find("options")
    named = options and options.value("directory")
    return os.path.join(os.path.dirname(root.source.path), path_in_file(named or ""))


def _included(name: str, root: Statement) -> list[str]:
    path = os.path.join(_directory(root), name)
    return sorted(glob.glob(path)) if "*" in name and "\0" not in path else [path]


class NamedConf:
    def __init__(self, workspace: Workspace, path: str) -> None:
        self._root = parse(Includes(workspace), path, NAMED, _included)
        self._options = self._root.find("options")
        self._directory = _directory(self._root)
        self.zones = list(self._zones())

    def _declarations(self) -> Iterator[tuple[str | None, str, Statement]]:
        for outer in self._root.children:
            view = outer.words[1] if outer.keyword == "view" and outer.words[1:] else None
            for zone in outer.children if view else [outer]:
                if zone.keyword == "zone" and zone.words[1:] and "".join(zone.words[2:]).upper() in ("", "IN"):
                    try:
                        yield view, absolute(zone.words[1], ""), zone
                    except ValueError:
                        raise zone.source.error(zone.start, f"{shown(zone.words[1])} is not a zone's name") from None

    def _zones(self) -> Iterator[ZoneFile]:
        declared = {(view, origin): zone for view, origin, zone in self._declarations()}
        for (view, origin), zone in declared.items():
            zone = declared.get((zone.value("in-view") or view, origin), zone)
            kind, file, journal = (zone.value("type") or "").lower(), zone.value("file"), zone.value("journal")
            if kind in ("hint", "redirect") or not origin:
                continue
            yield ZoneFile(
                origin,
                real_path(os.path.join(self._directory, path_in_file(file or ""))),
                view,
                self._directory,
                journal and os.path.join(self._directory, path_in_file(journal)),
                self._is_dynamic(zone),
                self._obstacle(zone, kind, file),
            )

    def _setting(self, zone: Statement, keyword: str) -> Statement | None:
        scopes = [*zone.scopes(), self._options]
        return next(filter(None, (scope.find(keyword) for scope in scopes if scope)), None)

    def _is_dynamic(self, zone: Statement) -> bool:
        allowed = self._setting(zone, "allow-update")
        return bool(zone.find("update-policy") or (allowed and any(c.keyword != "none" for c in allowed.children)))

    def _obstacle(self, zone: Statement, kind: str, file: str | None) -> str | None:
        if kind not in ("master", "primary"):
            return f"is of type {shown(kind)} here ({zone.place}). Use the zone's primary server"
        file_format = self._setting(zone, "masterfile-format")
        if not file or (file_format and not file_format.begins("masterfile-format", "text")):
            return f"is not kept in a text file ({zone.place}). Use dynamic updates (provider nsupdate)"
        return None

    def zones_in(self, view: str | None) -> list[ZoneFile]:
        views = sorted({zone.view for zone in self.zones if zone.view})
        if view and view not in views:
            raise GpuFleetError(
                f"{self._root.source.path} has no view {view!r} with zones. Its views: {', '.join(views) or 'none'}."
            )
        return [zone for zone in self.zones if not view or zone.view == view]

    def listener(self) -> tuple[str, int]:
        """Where the server answers. A non-loopback address is preferred, since it gets the view that clients get."""
        port = self._options and self._options.value("port")
        found = []
        for listen in self._options.children if self._options else ():
            if listen.keyword == "listen-on" and "tls" not in listen.words and "http" not in listen.words:
                its_port = listen.words[2] if listen.begins("listen-on", "port") and listen.words[2:] else port
                for element in listen.children:
                    with contextlib.suppress(ValueError):
                        is_local = element.keyword in ("any", "localhost", "localnets")
                        address = ipaddress.IPv4Address("127.0.0.1" if is_local else element.keyword)
                        found.append((address.is_loopback, str(address), int(its_port or 53)))
        return min(found)[1:] if found else ("127.0.0.1", int(port) if port and port.isdecimal() else 53)
