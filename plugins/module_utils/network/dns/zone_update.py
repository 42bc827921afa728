"""Edits zone files and reloads BIND. A failed edit is undone."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from ...errors import GpuFleetError
from ...programs import find_program
from ..options import Options, given
from ..service import already_broken, undone_if_rejected
from ..source import Edit
from ..storage import Marker, locked, pending, replace_files
from ..workspace import Workspace, read_bytes, real_path
from .bind_tools import CHECKER, BindServer, ZoneStatus, dump
from .catalog import Catalog, load_file, template_warning, wildcard_warnings
from .named_conf import NamedConf, ZoneFile
from .plan import RecordSpec, make_plan
from .query import NameServer
from .request import domain_name, read_specs
from .serial import next_serial
from .zone import Zone
from .zone_draft import Draft
from .zone_edit import edit_zone


class ZoneUpdate:
    def __init__(
        self, files: Sequence[ZoneFile], all_files: Sequence[ZoneFile], server: BindServer | None, options: Options
    ) -> None:
        self.files, self.all_files, self.server, self.options = files, all_files, server, options
        self._statuses: dict[ZoneFile, ZoneStatus] = {}
        self._frozen: list[ZoneFile] = []

    def run(self, specs: Sequence[RecordSpec]) -> dict[str, Any]:
        paths = [file.path for file in self.files if not file.obstacle and os.path.exists(file.path)]
        with locked(paths, self.options.lock_timeout):
            left_frozen = [file for file in self.files if self.server and self.server.is_left_frozen(file)]
            if not self.options.check_mode:
                self._thaw(left_frozen)
            try:
                result = self._run(specs)
            finally:
                self._thaw(self._frozen)
        return {**result, "changed": result["changed"] or bool(left_frozen)}

    def _thaw(self, files: Iterable[ZoneFile]) -> None:
        failures = []
        for file in files:
            try:
                if self.server:
                    self.server.thaw(file)
            except GpuFleetError as error:
                failures.append(str(error))
        if failures:
            raise GpuFleetError(" ".join(failures))

    def _run(self, specs: Sequence[RecordSpec]) -> dict[str, Any]:
        draft = self._draft(specs)
        while self.server and not self.options.check_mode:
            unfrozen = [file for file in draft.edited if self._is_dynamic(file) and file not in self._frozen]
            if not unfrozen:
                break
            for file in unfrozen:
                self._frozen.append(file)
                self.server.freeze(file)
            # Freezing rewrites the files, with whatever updates came in the meantime.
            self._statuses.clear()
            draft = self._draft(specs)
        result = {
            **self.options.review(draft.catalog.workspace, draft.plan.warnings),
            **draft.plan.summary(),
            "refused": self.options.refusals(draft.plan.refused),
        }
        before = self._dumps_before(draft, result["warnings"]) if draft.edited else {}
        if self.server and self._reload_stale_zones(draft, self.server):
            result["changed"] = True
        if draft.edited and not self.options.check_mode:
            result["backups"] = self._deploy(draft, before)
        return {**result, **self._describe(draft)}

    def _describe(self, draft: Draft) -> dict[str, Any]:
        files = [*(draft.catalog.file_of(spec.name) for spec in draft.plan.expected), *draft.serials]
        if not files and len(self.files) == 1 and not draft.plan.refused:
            files = list(self.files)
        serials = {file: draft.serials.get(file, draft.catalog.zone(file).serial) for file in files}
        zones = [{"origin": file.origin, "path": file.path, "serial": serial} for file, serial in serials.items()]
        return {"zones": zones, "serial": zones[0]["serial"] if zones else None}

    def _status(self, file: ZoneFile) -> ZoneStatus | None:
        if self.server and file not in self._statuses:
            self._statuses[file] = self.server.status(file)
        return self._statuses.get(file)

    def _is_dynamic(self, file: ZoneFile) -> bool:
        status = self._status(file)
        return status.is_dynamic if status else file.is_dynamic or os.path.exists(file.journal_path)

    def _load(self, workspace: Workspace, file: ZoneFile) -> Zone:
        """The file of a dynamic zone lags behind its journal until the zone is frozen."""
        if not (
            self.server and os.path.exists(file.journal_path) and file not in self._frozen and self._is_dynamic(file)
        ):
            return load_file(workspace, file)
        name = f"{file.path} as dumped with its journal"
        workspace.assume(name, dump(file, file.directory, with_journal=True).encode())
        return Zone(workspace, name, file.origin)

    def _require_editable(self, file: ZoneFile, zone: Zone) -> None:
        status = self._status(file)
        if not status and self._is_dynamic(file):
            raise GpuFleetError(
                f"The zone {file.origin} takes dynamic updates or has a journal ({file.journal_path}), and an edit of "
                "its file alone would break it. Give rndc_command, so that it can be frozen, or use dynamic updates."
            )
        if status and status.is_frozen and self.server and not self.server.is_left_frozen(file):
            raise GpuFleetError(
                f"The zone {file.origin} is frozen, so someone may be editing it. When they are done: "
                f"rndc thaw {file.origin}{f' IN {file.view}' if file.view else ''}"
            )
        if not self._is_dynamic(file) and any(record.type == "RRSIG" for record in zone.records):
            raise GpuFleetError(
                f"{file.path} is signed, and new records would not be. Edit the unsigned file and sign it."
            )

    def _draft(self, specs: Sequence[RecordSpec]) -> Draft:
        catalog = Catalog(self.files, self.all_files, self._load)
        plan = make_plan(specs, catalog, self.options.replace)
        self.options.refusals(plan.refused)
        for file in dict.fromkeys(catalog.file_of(spec.name) for spec in plan.expected):
            if self.server and (status := self._status(file)):
                self.server.require_answers(file, status)
        names = [spec.name for spec in plan.add] + [record.name for record in plan.remove]
        draft = Draft(catalog, plan, list(dict.fromkeys(map(catalog.file_of, names))), {}, catalog.workspace)
        edits: list[Edit] = []
        for file in draft.edited:
            zone = catalog.zone(file)
            self._require_editable(file, zone)
            edits += edit_zone(catalog.workspace, zone, *draft.changes_in(file), catalog.writable(file))
            plan.warnings += filter(None, [template_warning(zone), *wildcard_warnings(zone, draft.changes_in(file)[0])])
        draft.serials = draft.next_serials({edit.path for edit in edits}, self._status)
        draft.original = catalog.workspace.copy()
        catalog.workspace.apply([*draft.serial_edits(draft.serials), *dict.fromkeys(edits)])
        if not self.options.edit_generated:
            catalog.workspace.refuse_generated()
        return draft

    def _dumps_before(self, draft: Draft, warnings: list[str]) -> dict[ZoneFile, set[str]]:
        if not find_program(CHECKER):
            warnings.append(f"{CHECKER} is not installed, so it has not checked the zone.")
            return {}
        try:
            return draft.dumps()
        except GpuFleetError as error:
            raise already_broken(error, draft.original) from None

    def _deploy(self, draft: Draft, before: dict[ZoneFile, set[str]]) -> list[str]:
        workspace = draft.catalog.workspace
        # Serials go first: were this run killed between two files, the next would still see records to add.
        with_serial = {draft.catalog.zone(file).soa.source.path for file in draft.serials}
        paths = sorted(workspace.changed(), key=lambda path: path not in with_serial)
        contents = {path: workspace.content(path) for path in paths}
        # A removed record leaves no trace in the file, so nothing else would show that its reload is still due.
        with pending(Marker(file.path, "reload") for file in draft.edited if self.server):
            backups = replace_files(contents, workspace.originals, self.options.backup)
            if before:
                with undone_if_rejected(workspace):
                    draft.require_only_intended(before)
        if self.server:
            try:
                self._thaw(self._frozen)
                self._reload(draft.serials, self.server)
                self.server.name_server.confirm(draft.plan.expected, authoritative=True)
            except GpuFleetError as error:
                raise GpuFleetError(f"{error} {self._undo(draft, self.server)}", backups=backups) from None
        return backups

    def _reload(self, files: Collection[ZoneFile], server: BindServer) -> None:
        for file in files:
            if not self._is_dynamic(file):
                server.reload(file)
        for file in files:
            Marker(file.path, "reload").clear()

    def _reload_stale_zones(self, draft: Draft, server: BindServer) -> bool:
        """Reloads zones whose files are right but not served, as after a run that was killed."""
        if not draft.edited:
            self._thaw(self._frozen)
        catalog = draft.catalog
        unedited = [spec for spec in draft.plan.expected if catalog.file_of(spec.name) not in draft.serials]
        stale = [spec for spec in unedited if server.name_server.mismatch(spec, authoritative=True)]
        behind = [catalog.file_of(spec.name) for spec in stale]
        behind += [file for file in self.files if not file.obstacle and Marker(file.path, "reload").is_set()]
        if behind and not self.options.check_mode:
            paths = {path for file in behind for path in catalog.zone(file).files}
            readers = [reader for path in sorted(paths) for reader in catalog.readers_of(path)]
            self._reload([file for file in dict.fromkeys([*behind, *readers]) if file not in draft.serials], server)
            server.name_server.confirm(stale, authoritative=True)
        return bool(behind)

    def _undo(self, draft: Draft, server: BindServer) -> str:
        """Secondaries may have the edited zone already, so the old records return under a higher serial."""
        edited, old = draft.catalog.workspace, draft.original.copy()
        old.apply(draft.serial_edits({f: next_serial(serial, datetime.now()) for f, serial in draft.serials.items()}))
        contents = {path: old.content(path) for path in edited.changed()}
        expected = {path: edited.content(path) for path in contents}
        try:
            for file in self._frozen:
                server.freeze(file)
                if file.path in expected and read_bytes(file.path) != expected[file.path]:
                    expected[file.path], contents[file.path] = draft.reversed_after_updates(file)
            replace_files(contents, expected)
        except GpuFleetError as error:
            return f"The edit could not be undone: {error}"
        with contextlib.suppress(GpuFleetError):
            self._thaw(self._frozen)
            self._reload(draft.serials, server)
            return "The edit was undone, with a higher serial."
        return "The edit was undone in the files, with a higher serial, but BIND has not reloaded them."


def update_zones(params: dict[str, Any], options: Options) -> dict[str, Any]:
    """The module zone_records."""
    specs = read_specs(params["records"])
    view = params["view"].strip() if given(params["view"]) else None
    named = ([params] if given(params["path"]) or given(params["origin"]) else []) + (params["zones"] or [])
    if any(not given(zone["path"]) or not given(zone["origin"]) for zone in named):
        raise GpuFleetError("A zone is named by both its path and its origin.")
    config = NamedConf(Workspace(), params["config"]) if given(params["config"]) else None
    if not named and not config:
        raise GpuFleetError("Name the zone with path and origin, several with zones, or named.conf with config.")
    known = config.zones_in(view) if config else []
    directory = params["directory"] if given(params["directory"]) else None
    files = []
    for zone in named:
        origin, path = domain_name(zone["origin"]), real_path(zone["path"])
        declared = [file for file in known if (file.origin, file.path) == (origin, path)]
        files += declared or [ZoneFile(origin, path, view, directory)]
    server = None
    if params["rndc_command"]:
        server = BindServer(params["rndc_command"], NameServer.of(params, *(config.listener() if config else ())))
    elif given(params["server"]):
        raise GpuFleetError("server needs rndc_command too, such as [rndc]: it can answer only after a reload.")
    return ZoneUpdate(files or known, config.zones if config else [], server, options).run(specs)
