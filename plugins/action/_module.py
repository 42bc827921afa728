"""Runs the collection's modules; meta/runtime.yml routes them here. In a stage, it also records their results.

Packing a module and starting a Python for it costs several times what its requests do. So where that Python would be
this one anyway, a cluster module runs in the task's own process. Either way its progress lines are shown meanwhile.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.module_utils.common.yaml import yaml_load
from ansible.plugins.action import ActionBase
from ansible.plugins.action.normal import ActionModule as NormalAction
from ansible.release import __version__ as core_version
from ansible.utils.display import Display

from ..module_utils.kube.draft import DRAFT_FILE_VARIABLE
from ..module_utils.progress import PROGRESS_FILE_VARIABLE
from ..plugin_utils.direct_module import call_directly
from ..plugin_utils.settings.typed_text import without_blanks
from ..plugin_utils.stages.call import STEP_VARIABLE, Call
from ..plugin_utils.stages.records import draft_file
from ..plugin_utils.stages.settling import settle
from ..plugin_utils.stages.table import SEQUENCES
from ..plugin_utils.stages.translations.choosing import outcome_of

# Running in this process leans on the inside of ansible-core. On other releases, modules run the ordinary way.
TESTED_CORES = ("2.16.", "2.19.", "2.22.")


@functools.cache
def cluster_modules() -> list[str]:
    group = yaml_load((Path(__file__).parents[2] / "meta/runtime.yml").read_text())["action_groups"]["cluster"]
    return [name for name in group if isinstance(name, str)]


class ActionModule(NormalAction):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        variables, name = task_vars or {}, self._task.action.rpartition(".")[2]
        self._task.args = without_blanks(self._task.args)
        if STEP_VARIABLE not in variables or variables.get("gpufleet_unrecorded"):
            return self._run_module(name, variables)
        call = Call.load(variables, self._templar.template)
        if SEQUENCES[call.run.description.sequence].drafts:
            draft = {DRAFT_FILE_VARIABLE: str(draft_file(call.run.description))}
            self._task.environment = [*(self._task.environment or []), draft]
        try:
            result = self._run_module(name, variables)
        except AnsibleError as error:
            result = {
                "unreachable" if isinstance(error, AnsibleConnectionFailure) else "failed": True,
                "msg": error.message,
            }
        return settle(call, outcome_of(call, name, result), result, bool(self._task.check_mode))

    def _run_module(self, name: str, variables: dict[str, Any]) -> dict[str, Any]:
        with self._showing_progress():
            if not self._runs_here(name, variables):
                result = dict(super().run(None, variables))
                if name in cluster_modules():
                    result.pop("invocation", None)  # an operator's settings may hold a password
                return result
            ActionBase.run(self, None, variables)
            return self._run_here(name, self._task.args)

    def _runs_here(self, name: str, variables: dict[str, Any]) -> bool:
        if self._task.delegate_to:
            variables = variables.get("ansible_delegated_vars", {}).get(self._task.delegate_to, {})
        interpreter = str(self._templar.template(variables.get("ansible_python_interpreter", "auto")))
        return (
            core_version.startswith(TESTED_CORES)
            and name in cluster_modules()
            and self._connection.transport == "local"
            and not (self._connection.become or self._task.async_val)
            and (interpreter == sys.executable or interpreter.startswith("auto"))
            and importlib.util.find_spec("kubernetes") is not None
        )

    def _run_here(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        module = importlib.import_module(f"..modules.{name}", __package__)
        environment: dict[str, Any] = {}
        self._compute_environment_string(environment)
        earlier, folder = dict(os.environ), os.getcwd()
        try:
            os.environ.update({key: str(value) for key, value in environment.items()})
            os.chdir(self._loader.get_basedir())  # as the local connection does
            return call_directly(module.main, name, arguments, self._task.check_mode, self._task.diff)
        finally:
            # The items of a loop share this process.
            os.environ.clear()
            os.environ.update(earlier)
            os.chdir(folder)

    @contextlib.contextmanager
    def _showing_progress(self) -> Iterator[None]:
        if self._task.no_log or self._task.async_val:
            yield
            return
        done = threading.Event()
        with tempfile.NamedTemporaryFile("r", encoding="utf-8", errors="replace", prefix="gpufleet-") as lines:
            self._task.environment = [*(self._task.environment or []), {PROGRESS_FILE_VARIABLE: lines.name}]
            follower = threading.Thread(target=_follow, args=(lines, done), daemon=True)
            follower.start()
            try:
                yield
            finally:
                done.set()
                follower.join()


def _follow(lines: IO[str], done: threading.Event) -> None:
    finished = False
    while not finished:
        finished = done.wait(0.2)
        for line in lines.readlines():
            Display().display(f"  ... {line.rstrip()}")
