"""The steps of site.yml and plan.yml."""

from __future__ import annotations

from dataclasses import replace

from ...providers import MACHINE_PROVIDERS
from ..records import DIAGNOSIS, RUN, Node
from ..run import Run
from ..step import Step
from .shared import (
    CLUSTER,
    DHCP,
    DIAGNOSE_FAILED,
    DNS,
    GPUS,
    HEALTH,
    LOAD,
    LOCATE,
    PAUSES,
    RECIPES,
    RESOLVE,
    SERVERS,
    VMS,
    builds_driver,
    is_ours,
    presence,
)


def _may_hold_iso(_run: Run, node: Node) -> bool:
    return MACHINE_PROVIDERS[node["provider"]].can_eject and node.get("holds_iso", True)


def _applies_drift(_run: Run, node: Node) -> bool:
    return "passthrough_vm" in node["served"] and node["settings"]["passthrough_vm"]["apply_drift"]


def _may_drift(run: Run, node: Node) -> bool:
    return _applies_drift(run, node) and bool(node.get("drift", True))


def has_certificate_work(run: Run) -> bool:
    return run.is_given(*(f"entitlement_{name}" for name in ("certificate", "content", "from_cluster", "state")))


def _lacks_gpus(run: Run, node: Node) -> bool:
    stages = ("nvidia_operator", "amd_operator", "gpu_sharing")
    return any(record.node and record.stage in stages for record in run.failures_of(node))


MAKE_VMS = (
    replace(presence("passthrough_vm"), once=True),
    LOCATE,
    replace(VMS, only_for_changes=True),
)
BOOT_SERVERS = (
    replace(presence("bare_metal"), takes=lambda _run, node: "bare_metal" in node["served"]),
    replace(SERVERS, only_for_changes=True),
)
DRIFT = (
    replace(VMS, goal="stopped", takes=_may_drift, once=True, predicts=True),
    Step("passthrough_vm", "drain", takes=_may_drift, once=True, predicts=True),
    # Also without drift: a run that was killed after the change has left the node cordoned.
    Step(
        "passthrough_vm",
        "restore",
        (RUN,),
        takes=lambda run, node: _applies_drift(run, node) and not node.get("drift"),
        waits=True,
    ),
    *(
        replace(step, phases=(RUN,), takes=_may_drift, real_only=True, node_by_node=True)
        for step in (
            Step("passthrough_vm", "drain"),
            presence("passthrough_vm"),
            replace(VMS, goal="halted"),
            VMS,
            Step("passthrough_vm", "restore", goal="rebooted"),
        )
    ),
)
EJECT = tuple(
    replace(step, phases=(RUN,), entry="bare_metal/eject", takes=_may_hold_iso, real_only=True)
    for step in (presence("bare_metal"), replace(SERVERS, goal="ejected"))
)
NFD = Step("nfd", "operator", applies=lambda run: not run.is_given("nfd_verify_only"), inputs=("vendors",))
# What follows once NFD has shown the cards.
AFTER_NFD = (
    RECIPES,
    replace(RESOLVE, once=True, needed_by=("nvidia_operator", "amd_operator", "gpu_sharing", "smoke_test")),
    Step("recipes", "tune", takes=lambda _run, node: node["settings"]["recipes"]["tuning"]),
    Step(
        "entitlement",
        "toolkit",
        vendor="nvidia",
        once=True,
        applies=lambda run: builds_driver(run) and not has_certificate_work(run),
    ),
    Step("entitlement", "rollout", vendor="nvidia", applies=has_certificate_work, is_cluster_wide=True, waits=True),
    Step(
        "nvidia_operator",
        "vendor",
        (RUN,),
        goal="assumed",
        takes=lambda _run, node: node["vendor_is_assumed"],
        keys=("name", "vendor"),
        real_only=True,
    ),
    Step("nvidia_operator", "operator", vendor="nvidia", keys=("name", "model")),
    Step("amd_operator", "operator", vendor="amd"),
    # While the drivers are built, so that the exporters start with their counters. It needs no look: it stops nothing.
    Step("gpu_monitoring", "configure", (RUN,), inputs=("planned_vendors",), is_cluster_wide=True),
    Step("nvidia_operator", "gpus", (RUN,), vendor="nvidia", keys=GPUS, inputs=("sharing_follows",), waits=True),
    Step("amd_operator", "gpus", (RUN,), vendor="amd", keys=GPUS, inputs=("with_restarting",), waits=True),
    replace(RECIPES, phases=(RUN,), entry="recipes/verify", goal="verify", real_only=True),
    # While a new node's cards are still whole, and before a change of MIG resets them and so clears their errors.
    LOAD,
    HEALTH,
    # AMD nodes may inherit a mode from a group.
    Step(
        "gpu_sharing",
        "share",
        vendor="nvidia",
        takes=lambda _run, node: bool(node["settings"]["gpu_sharing"]["mode"]),
        keys=("name", "model", "gpu_count", "mode", "replicas", "profile"),
    ),
    # A dead card is one reason why a node does not offer all its GPUs.
    replace(HEALTH, phases=(DIAGNOSIS,), takes=_lacks_gpus),
    Step("smoke_test", "test", (RUN,), waits=True),
    Step("gpu_tenancy", "guard", is_cluster_wide=True),
    Step("gpu_tenancy", "proof", (RUN,), inputs=("other_names",), is_cluster_wide=True, waits=True),
)
SITE = (
    replace(PAUSES, tags=("always", "preflight")),
    replace(CLUSTER, tags=("always", "preflight"), goal="adding"),
    replace(DNS, only_for_changes=True),
    replace(DHCP, only_for_changes=True),
    *MAKE_VMS,
    *DRIFT,
    *BOOT_SERVERS,
    Step("node_join", "approve", (RUN,), takes=is_ours, keys=("name", "addresses"), waits=True),
    *EJECT,
    NFD,
    Step("nfd", "labels", (RUN,), inputs=("with_known_vendors",), waits=True),
    *AFTER_NFD,
    Step(
        "preflight",
        "access",
        (RUN,),
        entry="preflight/access",
        applies=lambda run: run.description.sequence == "plan",
        is_cluster_wide=True,
    ),
    DIAGNOSE_FAILED,
)
