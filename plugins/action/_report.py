"""Sums a run up in the terminal, for AWX and in files. It returns the report.

Arguments: `kind`, `folder`, `catalogue`, the connection options, and `fails`: whether an error is to fail the playbook.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..plugin_utils.report.document import KINDS, document
from ..plugin_utils.report.summary import page, summary, verdict
from ..plugin_utils.settings.typed_text import without_blanks
from ..plugin_utils.stages.run import Run
from ._module import ActionModule as ModuleAction


class ActionModule(ModuleAction):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        ActionBase.run(self, tmp, task_vars)
        variables, connection = task_vars or {}, without_blanks(self._task.args)
        kind, folder, catalogue, fails = (connection.pop(name, "") for name in ("kind", "folder", "catalogue", "fails"))
        if (kind := str(kind).strip().lower()) not in KINDS:
            raise AnsibleActionFail(f"report_kind is one of {', '.join(KINDS)}, not {kind!r}.")
        run = Run.load(list(variables["ansible_play_hosts"]))
        gpus = pauses = None
        if not (run.has_ended or run.description.reads_files):
            gpus = self._read("gpu_cluster_info", connection | {"catalogue": catalogue or []}, variables)
            pauses = self._read("_paused_pools", connection, variables)
        report = document("plan" if kind == "run" and variables["ansible_check_mode"] else kind, run, gpus, pauses)
        # A playbook's verdict holds even where its report is not wanted.
        if not (fails and "report" in variables["ansible_skip_tags"]):
            # In check mode Ansible has shown the diffs already.
            Display().display("\n".join(summary(report, with_diffs=run.description.quiet)))
            if folder := str(folder or "").strip():
                _write(Path(folder).expanduser(), report)
        artifact = {
            "data": {"gpufleet": report | {"file_diffs": [], "object_diffs": []}},
            "aggregate": False,
            "per_host": False,
        }
        # Ansible drops the artifact of a task that fails, so the next task fails instead.
        # A host that has failed already ends the playbook as failed.
        must_fail = bool(fails) and not report["ok"] and len(run.alive) == len(variables["ansible_play_hosts_all"])
        return {**report, "changed": False, "ansible_stats": artifact, "failure": verdict(report) * must_fail}

    def _read(self, name: str, arguments: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
        if self._runs_here(name, variables):
            return self._run_here(name, arguments)
        return dict(self._execute_module(f"gpufleet.openshift.{name}", arguments, task_vars=variables))


def _write(folder: Path, report: dict[str, Any]) -> None:
    texts = {"json": json.dumps(report, indent=4, sort_keys=True) + "\n", "html": page(report)}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for suffix, text in texts.items():
            draft = folder / f".gpufleet-{report['kind']}.{suffix}"
            draft.touch(0o640)
            draft.write_text(text, encoding="utf-8")
            draft.replace(folder / draft.name.removeprefix("."))
    except OSError as error:
        raise AnsibleActionFail(f"The report cannot be written to report_dir: {error}.") from None
