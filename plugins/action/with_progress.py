"""Runs a module and shows its progress lines meanwhile. meta/runtime.yml routes the waiting modules here."""

from __future__ import annotations

import tempfile
import threading
from typing import IO, Any

from ansible.plugins.action.normal import ActionModule as NormalAction
from ansible.utils.display import Display

from ..module_utils.progress import PROGRESS_FILE_VARIABLE


class ActionModule(NormalAction):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        if self._task.no_log or self._task.async_val:
            return dict(super().run(tmp, task_vars))
        done = threading.Event()
        with tempfile.NamedTemporaryFile("r", encoding="utf-8", errors="replace", prefix="gpufleet-") as lines:
            self._task.environment = [*(self._task.environment or []), {PROGRESS_FILE_VARIABLE: lines.name}]
            follower = threading.Thread(target=_follow, args=(lines, done), daemon=True)
            follower.start()
            try:
                return dict(super().run(tmp, task_vars))
            finally:
                done.set()
                follower.join()


def _follow(lines: IO[str], done: threading.Event) -> None:
    finished = False
    while not finished:
        finished = done.wait(0.2)
        for line in lines.readlines():
            Display().display(f"  ... {line.rstrip()}")
