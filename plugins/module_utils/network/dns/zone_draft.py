"""One edit of several zones: its records, its serials, how BIND must read it, and its reverse. Nothing here writes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Callable

from ...errors import GpuFleetError
from ..source import Edit
from ..workspace import Workspace
from .bind_tools import ZoneStatus, dump
from .catalog import Catalog, load_file
from .named_conf import ZoneFile
from .plan import Plan, RecordSpec
from .serial import is_later, next_serial
from .zone import Record
from .zone_edit import edit_zone, serial_edit


@dataclass
class Draft:
    catalog: Catalog
    plan: Plan[Record]
    edited: list[ZoneFile]
    # The new serial of each zone that reads an edited file.
    serials: dict[ZoneFile, int]
    # The files before the edit.
    original: Workspace

    def changes_in(self, file: ZoneFile) -> tuple[list[RecordSpec], list[Record]]:
        return (
            [spec for spec in self.plan.add if self.catalog.file_of(spec.name) == file],
            [record for record in self.plan.remove if self.catalog.file_of(record.name) == file],
        )

    def serial_edits(self, serials: Mapping[ZoneFile, int]) -> list[Edit]:
        edits = [serial_edit(self.catalog.zone(file), serial) for file, serial in serials.items()]
        return list({(edit.path, edit.start): edit for edit in edits}.values())

    def next_serials(
        self, edited_paths: set[str], status_of: Callable[[ZoneFile], ZoneStatus | None]
    ) -> dict[ZoneFile, int]:
        """For the edited zones and all that share a file with them, each later than the one that is served."""
        catalog, affected = self.catalog, list(self.edited)
        for path in sorted(edited_paths):
            for other in catalog.readers_of(path):
                if other not in affected:
                    affected.append(other)
                    view = f" in view {other.view}" if other.view else ""
                    self.plan.warnings.append(
                        f"{path} is also part of the zone {other.origin}{view}, which changes too."
                    )
        for file in list(affected):
            soa = catalog.zone(file).soa
            sharers = [other for other in catalog.readers_of(soa.source.path) if other not in affected]
            affected += [other for other in sharers if catalog.zone(other).soa.source is soa.source]
        latest: dict[str, int] = {}
        for file in affected:
            zone, status = catalog.zone(file), status_of(file)
            serial = latest.get(zone.soa.source.path, zone.serial)
            latest[zone.soa.source.path] = status.serial if status and is_later(status.serial, serial) else serial
        now = datetime.now()
        return {file: next_serial(latest[catalog.zone(file).soa.source.path], now) for file in affected}

    def dumps(self) -> dict[ZoneFile, set[str]]:
        """The lines of each affected zone, as BIND reads it from the disk."""
        return {file: set(dump(file, self.catalog.zone(file).directory).splitlines()) for file in self.serials}

    def require_only_intended(self, before: dict[ZoneFile, set[str]]) -> None:
        after = self.dumps()
        for file in self.edited:
            add, remove = self.changes_in(file)
            intended = {(file.origin, "SOA"), *(spec[:2] for spec in add), *(record[:2] for record in remove)}
            for line in before[file] ^ after[file]:
                name, _, _, kind = line.split()[:4]
                if (name.lower().removesuffix("."), kind) not in intended:
                    raise GpuFleetError(f"BIND reads {name} {kind} differently, which was not intended.")

    def reversed_after_updates(self, file: ZoneFile) -> tuple[bytes, bytes]:
        """A dynamic zone's file as it is now, and without our edit but with the updates that came after it."""
        workspace = Workspace()
        zone = load_file(workspace, file)
        added, removed = self.changes_in(file)
        remove = [record for spec in added for record in zone.records_at(spec.name) if record[:3] == spec[:3]]
        add = [
            RecordSpec(*old[:3])
            for old in removed
            if all(record[:3] != old[:3] for record in zone.records_at(old.name))
        ]
        edits = edit_zone(workspace, zone, add, remove, [file.path])
        workspace.apply([*edits, serial_edit(zone, next_serial(zone.serial, datetime.now()))])
        return workspace.originals[file.path], workspace.content(file.path)
