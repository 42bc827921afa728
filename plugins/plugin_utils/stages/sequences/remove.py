"""The steps of remove.yml."""

from __future__ import annotations

from dataclasses import replace

from ..records import LOOK, RUN
from ..step import ALWAYS, UNTAGGED, Step
from .shared import (
    CLUSTER,
    DHCP,
    DNS,
    LOCATE,
    PAUSES,
    SERVERS,
    VMS,
    presence,
)

REMOVE_VMS, POWER_OFF = replace(VMS, goal="absent"), replace(SERVERS, goal="powered_off")
REMOVE = (
    PAUSES,
    CLUSTER,
    *(
        replace(step, phases=(LOOK,), tags=ALWAYS)
        for step in (presence("node_remove"), replace(LOCATE, goal="absent"), REMOVE_VMS, POWER_OFF)
    ),
    # The drain makes its own forecast before it touches a node. A machine that still ran would register again.
    *(
        replace(step, phases=(RUN,), tags=UNTAGGED)
        for step in (
            Step("node_remove", "drain", keys=("name", "mac")),
            presence("node_remove"),
            replace(VMS, goal="halted"),
            POWER_OFF,
            Step("node_remove", "delete", goal="deleted", keys=("name", "mac")),
            presence("node_remove"),
            REMOVE_VMS,
        )
    ),
    Step(
        "node_remove",
        "gone",
        (RUN,),
        tags=ALWAYS,
        takes=lambda _run, node: not node.get("is_deleted"),
        inputs=("remains",),
    ),
    replace(DHCP, goal="absent"),
    replace(DNS, goal="absent"),
)
