"""The steps of stack.yml: up to NFD, for the nodes that it shows, and to take the stack off."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Callable

from ..records import DIAGNOSIS, LOOK, PREFLIGHT, RUN, Node
from ..run import Run
from ..step import ALWAYS, Step
from .shared import (
    CLUSTER,
    DIAGNOSE_FAILED,
    PAUSES,
)
from .site import AFTER_NFD, NFD


def _has_gpus(applies: Callable[[Run], bool], run: Run) -> bool:
    """A MachineSet may be scaled to zero."""
    has_set = any(own["ok"] and own["state"] == "present" for own in run.latest("machine_sets", ()))
    return bool(run.batch or has_set) and applies(run)


def _may_be_scaled_down(run: Run, node: Node) -> bool:
    """The node of a set that awaits its proof is kept from the autoscaler."""
    sets = (own for own in run.latest("machine_sets", ()) if node["name"] in own["nodes"])
    return bool(run.failures_of(node)) and any(own["autoscaled"] and not own["awaits_proof"] for own in sets)


def _settings_check(stage: str, *names: str) -> Step:
    """Only for a stage with one of these settings, since it is unknown yet whether any node needs it."""
    variables = [f"{stage}_{name}" for name in names]

    def applies(run: Run) -> bool:
        is_taken_off = run.is_given(f"{stage}_state")
        return not is_taken_off and (run.is_given(*variables) or any(map(run.description.united.get, variables)))

    tags = (stage, "preflight")
    return Step(stage, "settings", (PREFLIGHT,), tags=tags, applies=applies, predicts=True, is_cluster_wide=True)


# Not the catalog: a disconnected site names its mirror for both vendors, and may mirror only one.
_OPERATOR = ("namespace", "channel", "version", "approval", "allocation")
_NVIDIA = ("cluster_policy", "gpu_cluster", "driver_version", "kernel_module_type", "driver_classes")
SETTINGS = (
    _settings_check("entitlement", "certificate", "content", "from_cluster"),
    _settings_check("nvidia_operator", *_OPERATOR, *_NVIDIA),
    _settings_check("amd_operator", *_OPERATOR, "kmm_namespace", "device_config"),
    _settings_check("gpu_tenancy", "admission", "exempt_namespaces", "quotas", "default_quota"),
)
MACHINE_SETS = Step(
    "gpu_machine_sets",
    "sets",
    (RUN,),
    applies=lambda run: run.is_given("gpu_machine_sets"),
    inputs=("test_follows",),
    is_cluster_wide=True,
)
FIND = Step("nfd", "find", (RUN,), role="stack", tags=ALWAYS, is_cluster_wide=True)
STACK_NODES = (
    PAUSES,
    CLUSTER,
    *SETTINGS,
    replace(
        FIND,
        tasks="selector",
        phases=(PREFLIGHT,),
        predicts=True,
        applies=lambda run: run.is_given("stack_node_selector"),
    ),
    # Before the look, which checks the nodes that this foresees.
    replace(
        MACHINE_SETS,
        phases=(PREFLIGHT,),
        predicts=True,
        applies=lambda run: MACHINE_SETS.applies(run) and not run.description.predicts,
    ),
    MACHINE_SETS,
    replace(NFD, is_cluster_wide=True),
    # For the nodes that the MachineSets are about to make, so that nobody pays for a machine that could get no driver.
    *(replace(step, phases=(LOOK,)) for step in AFTER_NFD if LOOK in step.phases and not step.is_cluster_wide),
    FIND,
)
STACK = (
    *(replace(step, applies=partial(_has_gpus, step.applies)) for step in AFTER_NFD),
    # After the guard's proof too, which needs the same node.
    replace(MACHINE_SETS, tasks="proved", tags=("gpu_machine_sets", "smoke_test")),
    Step("nfd", "gone", (DIAGNOSIS,), role="stack", tags=ALWAYS, takes=_may_be_scaled_down, real_only=True),
    DIAGNOSE_FAILED,
)
# The module makes all its checks before its first write.
STACK_ABSENT = (PAUSES, CLUSTER, Step("stack_remove", "remove", (RUN,), is_cluster_wide=True))
