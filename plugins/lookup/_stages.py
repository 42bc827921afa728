from __future__ import annotations

DOCUMENTATION = r"""
name: _stages
short_description: (private) What the role stages asks about the run
author: The gpufleet.openshift maintainers
description:
  - The first term is V(steps), followed by a phase, for that phase's loop; V(open), for whether the step's task has
    work; V(data), for C(gpufleet_stage); V(failure), for why this host fails; or V(next attempt), for a name for the
    role that is about to begin.
"""

import os
from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils.stages.call import STEP_VARIABLE, Call
from ..plugin_utils.stages.inputs import stage_data
from ..plugin_utils.stages.records import load_description, load_records, revision
from ..plugin_utils.stages.run import Run
from ..plugin_utils.stages.schedule import failure_of, items_for, takes_steps

# A task's templates ask for its data many times.
_DATA: dict[str, dict[str, Any]] = {}


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **_options: Any) -> list[Any]:
        description, host = load_description(), variables["inventory_hostname"]
        alive = list(variables["ansible_play_batch"])
        # Every host asks these two, so they do without the records where they can.
        if terms[0] == "next attempt":
            return [f"attempt {description.attempt + 1}"]
        if terms[0] == "steps" and not takes_steps(description, alive, host):
            return []
        if terms[0] == "data":
            asked = repr((os.getpid(), revision(), host, alive, dict(variables[STEP_VARIABLE])))
            if asked not in _DATA:
                _DATA[asked] = stage_data(Call.load(variables, self._templar.template))
            return [_DATA[asked]]
        run = Run(description, load_records(), alive)
        if terms[0] == "steps":
            return items_for(run, terms[1], host)
        if terms[0] == "failure":
            return [failure_of(run, host)]
        return [Call(run, variables, self._templar.template).is_open]
