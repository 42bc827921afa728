"""Reads the inventory and the tags, and describes the run for its steps. The role `stages` documents the arguments."""

from __future__ import annotations

import contextlib
import gc
import importlib
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.settings.reader import Settings
from ..plugin_utils.settings.variables import VARIABLES
from ..plugin_utils.stages.describing import complete, steps_of
from ..plugin_utils.stages.records import Description, load_description, save_description, save_records
from ..plugin_utils.stages.schedule import Tags, select_steps
from ..plugin_utils.stages.table import SEQUENCES
from ._module import cluster_modules

# Ansible loads this file in its main process, and keeps no bytecode. What is loaded here, no later task compiles again.
_IN_MOST_RUNS = (
    *("_cluster_check", "_paused_pools", "gpu_cluster_info", "olm_operator", "_nfd_config", "_gpu_recipe_info"),
    *("_nvidia_config", "_gpu_node_wait", "_gpu_tenancy_guard"),
)
cluster_modules()
for _name in (*(f"..modules.{name}" for name in _IN_MOST_RUNS), "..lookup._stages"):
    importlib.import_module(_name, __package__)
with contextlib.suppress(ImportError):
    import kubernetes.config  # noqa: F401
# Or each task's process would copy all of that, the first time that it collects garbage.
gc.freeze()


class ActionModule(ActionBase):
    _requires_connection = False
    _VALID_ARGS = frozenset(("sequence", "entries", "mode", "hosts"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables = task_vars or {}
        description = self._description(variables, **self._task.args)
        used = {role for step in steps_of(description) for role in (step.stage, step.role)}
        # Draining for a changed VM takes the removal's consent.
        roles = {*used, "node_remove"} if self._task.args["entries"] else {own.role for own in VARIABLES.values()}
        finds_nodes = SEQUENCES[description.sequence].finds_nodes
        settings = Settings(self._task, self._templar, variables, roles, used, finds_nodes)
        save_records(complete(description, settings))
        save_description(description)
        return {"changed": False}

    def _description(
        self, variables: dict[str, Any], sequence: str, entries: list[str], mode: str, hosts: list[str]
    ) -> Description:
        earlier, is_check, table = load_description(), bool(self._task.check_mode), SEQUENCES[sequence]
        predicts = is_check or mode == "plan" or table.drafts
        # A plan needs no look before it, and a stage's role has an entry point for its own.
        looks = mode == "look" or bool(table.named_by) or not (predicts or (entries and sequence == "site"))
        only = list(variables["ansible_run_tags"])
        only = ["all"] if not looks and only == ["preflight"] else only
        tags = Tags(only, variables["ansible_skip_tags"], set(self._task.tags) - {"always"})
        has_recipes = bool(entries) and "recipes_result" in variables
        steps = select_steps(table, entries, tags, looks, mode != "look", has_recipes)
        # A host that a condition keeps out of this role is like one that --limit leaves out.
        excluded = set(variables["ansible_play_batch"]) - set(hosts)
        is_whole = not (entries or table.removes_nodes or table.continues)
        return Description(
            sequence,
            earlier.attempt + 1,
            earlier.attempt + 1 if is_whole else earlier.first_attempt,
            steps,
            predicts,
            quiet=mode == "plan" or table.drafts,
            checks=is_check,
            tests=bool(entries) or tags.select("smoke_test"),
            play_hosts=[host for host in variables["ansible_play_hosts_all"] if host not in excluded],
            batch=list(hosts),
            diff=bool(self._task.diff) or (mode == "plan" and not entries),
        )
