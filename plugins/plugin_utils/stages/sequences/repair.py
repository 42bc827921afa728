"""The steps of repair.yml. The first of them learn each node's `repair`, whose action picks the others."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

from ....module_utils.cluster.repair_record import HOLD, MAINTENANCE, REBOOT, SWAP
from ....module_utils.insight.repair.decision import CORDON, PROVE, START
from ...providers import MACHINE_PROVIDERS
from ..records import LOOK, PREFLIGHT, RUN, Node
from ..run import Run
from ..step import BY_PROVIDER, UNTAGGED, Step
from .shared import VMS

COMING_BACK = (REBOOT, SWAP, START, PROVE)


def action_of(node: Node) -> str:
    return str(node.get("repair", {}).get("action", ""))


def can_power(node: Node) -> bool:
    """The cluster's own controllers would switch a machine that they own back."""
    return MACHINE_PROVIDERS[node["provider"]].can_power and not node.get("presence", {}).get("owned")


def _with_action(*actions: str) -> Callable[[Run, Node], bool]:
    return lambda _run, node: action_of(node) in actions


def _powered_for(*actions: str) -> Callable[[Run, Node], bool]:
    return lambda _run, node: action_of(node) in actions and can_power(node)


def _own(tasks: str, takes: Callable[[Run, Node], bool], real_only: bool = False) -> Step:
    return Step("repair", tasks, takes=takes, inputs=("repairs",), real_only=real_only)


def _leaves_several_out(run: Run) -> bool:
    return sum(action_of(node) in (HOLD, MAINTENANCE) for node in run.batch) > 1


_PRESENCE = Step("repair", "presence", role="node_join", keys=("name", "mac"))
_SERVERS = Step("bare_metal", BY_PROVIDER, inputs=("install_consent",))
_POWER = (
    *(replace(step, goal="restarted", takes=_powered_for(REBOOT, SWAP)) for step in (VMS, _SERVERS)),
    *(replace(step, goal="started", takes=_powered_for(START)) for step in (VMS, _SERVERS)),
    replace(VMS, goal="halted", takes=_powered_for(MAINTENANCE)),
    replace(_SERVERS, goal="powered_off", takes=_powered_for(MAINTENANCE)),
)
_comes_back = _with_action(*COMING_BACK)
_BEFORE_ANY_DRAIN = (
    *_POWER,
    # The recipe has the test's image for the node's architecture.
    Step("repair", "resolve", role="recipes", goal="resolve", takes=_comes_back, inputs=("recipes", "with_settings")),
    # Those that stay out need room for their pods together.
    replace(_own("take_out", _with_action(HOLD, MAINTENANCE)), applies=_leaves_several_out),
)
_ONE_NODE = (
    _own("take_out", _with_action(*COMING_BACK, MAINTENANCE, HOLD, CORDON)),
    replace(_PRESENCE, takes=_powered_for(REBOOT, SWAP, START, MAINTENANCE), real_only=True),
    *_POWER,
    _own("wait", _comes_back, real_only=True),
    Step("repair", "gpus", takes=_comes_back, keys=("name", "gpu_count", "vendor"), real_only=True),
    _own("check", _comes_back, real_only=True),
    Step("repair", "test", role="smoke_test", goal="cordoned", takes=_comes_back, real_only=True),
    _own("finish", _comes_back),
)
# No tag may leave out a part, least of all the proof.
REPAIR = tuple(
    replace(step, phases=(phase,), tags=UNTAGGED, node_by_node=phase == RUN)
    for phase, steps in {
        PREFLIGHT: (_PRESENCE, _own("assess", lambda _run, _node: True)),
        LOOK: _BEFORE_ANY_DRAIN,
        RUN: _ONE_NODE,
    }.items()
    for step in steps
)
