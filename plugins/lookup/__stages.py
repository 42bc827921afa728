"""What the role `stages` asks about the run.

Terms: `steps` and a phase, for that phase's loop; `open`, whether the step's task has work; `data`, which is
gpufleet_stage; `failure`, why this host fails; `next attempt`, a name for the role that is about to begin.
"""

from __future__ import annotations

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils.stages.call import Call
from ..plugin_utils.stages.inputs import stage_data
from ..plugin_utils.stages.run import Run
from ..plugin_utils.stages.schedule import failure_of, items_of


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: dict[str, Any], **_options: Any) -> list[Any]:
        run, host = Run.load(list(variables["ansible_play_batch"])), variables["inventory_hostname"]
        if terms[0] == "steps":
            return items_of(run, terms[1], host)
        if terms[0] == "next attempt":
            return [f"attempt {run.description.attempt + 1}"]
        if terms[0] == "failure":
            return [failure_of(run, host)]
        call = Call(run, variables, self._templar.template)
        return [call.is_open if terms[0] == "open" else stage_data(call)]
