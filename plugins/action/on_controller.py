"""Runs a cluster module and shows its progress lines meanwhile. meta/runtime.yml routes those modules here.

Packing a module and starting a Python for it costs several times what its requests do. So where that Python would be
this one anyway, the module runs in the task's own process.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from typing import IO, Any

from ansible.plugins.action import ActionBase
from ansible.plugins.action.normal import ActionModule as NormalAction
from ansible.utils.display import Display
from ansible.utils.unsafe_proxy import wrap_var

from ..module_utils.progress import PROGRESS_FILE_VARIABLE
from ..plugin_utils.direct_module import call_directly


class ActionModule(NormalAction):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        with self._showing_progress():
            if not self._would_run_in_this_python(task_vars or {}):
                return dict(super().run(tmp, task_vars))
            ActionBase.run(self, tmp, task_vars)
            return dict(self._run_here())

    def _would_run_in_this_python(self, task_vars: dict[str, Any]) -> bool:
        if self._task.delegate_to:
            task_vars = task_vars.get("ansible_delegated_vars", {}).get(self._task.delegate_to, {})
        interpreter = str(self._templar.template(task_vars.get("ansible_python_interpreter", "auto")))
        return (
            self._connection.transport == "local"
            and not (self._connection.become or self._task.async_val)
            and (interpreter == sys.executable or interpreter.startswith("auto"))
            and importlib.util.find_spec("kubernetes") is not None
        )

    def _run_here(self) -> Any:
        name = self._task.action.rpartition(".")[2]
        module = importlib.import_module(f"..modules.{name}", __package__)
        environment: dict[str, Any] = {}
        self._compute_environment_string(environment)
        earlier, folder = dict(os.environ), os.getcwd()
        try:
            os.environ.update({key: str(value) for key, value in environment.items()})
            os.chdir(self._loader.get_basedir())  # as the local connection does
            result = call_directly(module.main, name, self._task.args, self._task.check_mode, self._task.diff)
        finally:
            # The items of a loop share this process.
            os.environ.clear()
            os.environ.update(earlier)
            os.chdir(folder)
        # Before ansible-core 2.19, unmarked text from the cluster would be taken for a template.
        return wrap_var(result)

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
