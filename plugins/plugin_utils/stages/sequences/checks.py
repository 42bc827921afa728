"""The steps of the playbooks that only report: diagnose, verify and upgrade_check."""

from __future__ import annotations

from dataclasses import replace

from ..records import DIAGNOSIS, PREFLIGHT, RUN
from ..run import Run
from ..step import ALWAYS, Step
from .shared import (
    CLUSTER,
    DHCP,
    DNS,
    GPUS,
    HEALTH,
    LOAD,
    PAUSES,
    builds_driver,
)
from .site import BOOT_SERVERS, MAKE_VMS


def _is_live(run: Run) -> bool:
    return not run.description.reads_files


DIAGNOSE = (
    replace(CLUSTER, applies=_is_live),
    *(replace(step, phases=(RUN,), predicts=True, applies=_is_live) for step in (DNS, DHCP, *MAKE_VMS, *BOOT_SERVERS)),
    Step("diagnosis", "diagnose", (DIAGNOSIS,), goal="asked", is_cluster_wide=True),
)
FIND_UNLESS_NAMED = Step(
    "gpu_count",
    "find",
    (PREFLIGHT,),
    role="verify",
    tags=ALWAYS,
    applies=lambda run: not run.description.nodes,
    is_cluster_wide=True,
)
VERIFY = (
    PAUSES,
    CLUSTER,
    FIND_UNLESS_NAMED,
    Step("gpu_count", "count", (RUN,), role="verify", keys=GPUS),
    Step("recipes", "recipes", (RUN,), role="verify", inputs=("recipes",), keys=(*GPUS, "model", "intent")),
    replace(LOAD, goal="again", waits=False),
    HEALTH,
    Step("smoke_test", "test", (RUN,), goal="again"),
    Step("gpu_tenancy", "tenancy", (RUN,), role="verify", vendor="nvidia", is_cluster_wide=True),
    Step("entitlement", "entitlement", (RUN,), role="verify", goal="verify", vendor="nvidia", applies=builds_driver),
)
UPGRADE_CHECK = (
    CLUSTER,
    Step("upgrade_check", "check", (RUN,), tags=ALWAYS, inputs=("recipes",), is_cluster_wide=True),
)
