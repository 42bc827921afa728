"""The zones of one call: which of them holds a name, and which share a file."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Callable

from ...errors import GpuFleetError
from ..workspace import Workspace
from .named_conf import ZoneFile
from .names import classless_owners, is_reverse, is_within, lineage, parent
from .plan import RecordSpec
from .zone import Record, Zone

MAX_ALIASES = 8
Loader = Callable[[Workspace, ZoneFile], Zone]


def load_file(workspace: Workspace, file: ZoneFile) -> Zone:
    return Zone(workspace, file.path, file.origin, file.directory)


class Catalog:
    def __init__(self, files: Sequence[ZoneFile], all_files: Sequence[ZoneFile] = (), load: Loader = load_file) -> None:
        """`all_files` are those of the whole server, where that is known."""
        self.workspace = Workspace()
        self._all_files = all_files
        self._files = files
        self._load = load
        self._by_origin = defaultdict(list)
        for file in files:
            self._by_origin[file.origin].append(file)
        self._zones: dict[ZoneFile, Zone | GpuFleetError] = {}

    def zone(self, file: ZoneFile) -> Zone:
        if file not in self._zones:
            try:
                self._zones[file] = self._load(self.workspace, file)
            except GpuFleetError as error:
                self._zones[file] = error
        loaded = self._zones[file]
        if isinstance(loaded, GpuFleetError):
            raise loaded
        return loaded

    def _closest(self, name: str) -> list[ZoneFile]:
        return next((self._by_origin[domain] for domain in lineage(name) if domain in self._by_origin), [])

    def file_of(self, name: str) -> ZoneFile:
        files = self._closest(name)
        if not files:
            origins = sorted(self._by_origin, key=lambda origin: is_reverse(origin) != is_reverse(name))
            listed = ", ".join(origins[:8]) + (", ..." if origins[8:] else "")
            raise GpuFleetError(f"{name} is outside every zone here ({listed or 'there is none'}).")
        if len({file.path for file in files}) > 1:
            views = ", ".join(f"{file.view or 'none'} ({file.path})" for file in files)
            raise GpuFleetError(f"the zone {files[0].origin} differs between the views {views}. Set view.")
        if files[0].obstacle:
            raise GpuFleetError(f"the zone {files[0].origin} {files[0].obstacle}.")
        return files[0]

    def _classless(self, name: str) -> str:
        """Under RFC 2317 the alias is often in a provider's zone, which is not here to be followed."""
        closest = self._closest(name)
        owners = [] if closest and not closest[0].obstacle else classless_owners(name, self._by_origin)
        if len(owners) > 1:
            raise GpuFleetError(f"{name} may be any of {', '.join(owners)}. Name the zone that is meant.")
        return owners[0] if owners else name

    def owner_of(self, spec: RecordSpec) -> str:
        name = self._classless(spec.name) if spec.type == "PTR" else spec.name
        for _ in range(MAX_ALIASES):
            zone = self.zone(self.file_of(name))
            if cut := zone.cut_above(name):
                raise GpuFleetError(
                    f"{name} is not this server's: {cut.name} has {cut.type} {cut.value} ({cut.place}). "
                    "Put the record into the zone that it leads to."
                )
            alias = next((record for record in zone.records_at(name) if record.type == "CNAME"), None)
            if not alias or spec.type != "PTR":
                return name
            if not self._closest(alias.value):
                raise GpuFleetError(f"{name} is an alias of {alias.value} ({alias.place}), outside every zone here.")
            name = alias.value
        raise GpuFleetError(f"the aliases of {spec.name} form a loop.")

    def records_at(self, name: str) -> list[Record]:
        return self.zone(self.file_of(name)).records_at(name)

    def records_with_address(self, spec: RecordSpec) -> list[Record]:
        """In the name's own zone, and in the site's other forward zones as far as they can be read."""
        own = self.file_of(spec.name)
        found = list(self.zone(own).records_with_address(spec.value))
        for file in self._files:
            is_related = file.origin.split(".")[-2:] == own.origin.split(".")[-2:] or not self._all_files
            if (
                is_related
                and file != own
                and file.view == own.view
                and not file.obstacle
                and not is_reverse(file.origin)
            ):
                with contextlib.suppress(GpuFleetError):
                    found += self.zone(file).records_with_address(spec.value)
        return found

    @cached_property
    def _readers(self) -> dict[str, list[ZoneFile]]:
        readers = defaultdict(list)
        for file in self._all_files or self._files:
            paths = [file.path]
            with contextlib.suppress(GpuFleetError):
                if not file.obstacle and "$include" in self.workspace.read(file.path).text.lower():
                    paths = self.zone(file).files
            for path in [] if file.obstacle else paths:
                readers[path].append(file)
        return readers

    def readers_of(self, path: str) -> list[ZoneFile]:
        """Every zone, in every view, that this file is a part of."""
        return self._readers.get(path, [])

    def writable(self, file: ZoneFile) -> list[str]:
        """An include takes new records only if we can see that no other zone reads it."""
        zone = self.zone(file)
        return [zone.source.path] + [
            path
            for path in zone.files[1:]
            if self._all_files
            and all(reader.path == file.path for reader in self.readers_of(path))
            and not self.workspace.read(path).banner
        ]


def wildcard_warnings(zone: Zone, added: Sequence[RecordSpec]) -> list[str]:
    """The first name in a domain makes that domain exist, and a wildcard above it stops there (RFC 4592)."""
    warnings = []
    for domain in sorted({parent(spec.name) for spec in added}):
        above = (record for name in lineage(parent(domain)) for record in zone.records_at(f"*.{name}"))
        if (wildcard := next(above, None)) and not any(is_within(record.name, domain) for record in zone.records):
            warnings.append(f"{wildcard.name} ({wildcard.place}) will no longer answer for names in {domain}.")
    return warnings


def template_warning(zone: Zone) -> str | None:
    """ocp4-helpernode writes zones without a banner, and keeps their serial in a file of its own."""
    folder, name = os.path.split(zone.source.path)
    side_files = [f"{stem}.serial" for stem in (name, os.path.splitext(name)[0], zone.origin)] + ["serial", ".serial"]
    side_file = next((f for f in side_files if os.path.isfile(os.path.join(folder, f))), None)
    is_helpernode = name in ("zonefile.db", "reverse.db") and "\nhelper" in zone.source.text.replace("PTR\t", "\n")
    if not side_file and not is_helpernode:
        return None
    evidence = f"its serial is also kept in {side_file}" if side_file else "it is laid out like ocp4-helpernode's"
    return (
        f"{zone.source.path} seems to come from a template: {evidence}. "
        "That tool's next run would erase this edit and may lower the serial, so add the records there too."
    )
