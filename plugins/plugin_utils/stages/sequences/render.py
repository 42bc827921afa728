"""The steps of render.yml: those of stack.yml that write to the cluster, taken on a draft of it."""

from __future__ import annotations

from dataclasses import replace

from ..records import PREFLIGHT, RUN
from ..step import Step
from .shared import CLUSTER
from .site import NFD
from .stack import FIND, MACHINE_SETS, STACK

# By stage and task file. The others wait, test, or write a secret.
DRAFTED = {
    ("recipes", "resolve"),
    ("recipes", "tune"),
    ("entitlement", "toolkit"),
    ("nvidia_operator", "operator"),
    ("amd_operator", "operator"),
    ("gpu_monitoring", "configure"),
    ("gpu_sharing", "share"),
    ("gpu_tenancy", "guard"),
}
RENDER = tuple(
    replace(step, entry="render")
    for step in (
        CLUSTER,
        # Before the other steps are chosen, for the nodes that these two show.
        replace(MACHINE_SETS, phases=(PREFLIGHT,)),
        replace(FIND, role="render", phases=(PREFLIGHT,)),
        replace(NFD, is_cluster_wide=True),
        *(step for step in STACK if (step.stage, step.tasks) in DRAFTED and not step.real_only),
        Step("render", "write", (RUN,), inputs=("rendering",), writes_files=True, is_unconditional=True),
    )
)
