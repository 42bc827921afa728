"""Checks the variables of a role that is not a stage. Its argument is `role`."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.settings.reader import Settings


class ActionModule(ActionBase):
    _requires_connection = False
    _VALID_ARGS = frozenset(("role",))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        roles = [self._task.args["role"]]
        problems = Settings(self._task, self._templar, task_vars or {}, roles, roles).problems
        return {"failed": True, "msg": "\n".join(problems)} if problems else {"changed": False}
