"""The stages, and the steps that each playbook takes through them. A step is one task file of a role."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Callable

from ..providers import EXISTING, MACHINE_PROVIDERS
from .records import DIAGNOSIS, LOOK, PREFLIGHT, RUN, Node
from .repair_steps import REPAIR
from .run import Run
from .step import ALWAYS, BY_PROVIDER, UNTAGGED, Sequence, Step

# In the order of a report. All but gpu_count are roles, and tags.
STAGES = (
    *("preflight", "node_remove", "repair", "dns_records", "dhcp_reservations", "passthrough_vm", "bare_metal"),
    *("node_join", "gpu_machine_sets", "gpu_count", "nfd", "recipes", "entitlement", "nvidia_operator", "amd_operator"),
    *("gpu_monitoring", "gpu_health", "gpu_sharing", "smoke_test", "gpu_tenancy", "stack_remove", "upgrade_check"),
    "diagnosis",
)


def _is_ours(_run: Run, node: Node) -> bool:
    return bool(node["provider"] != EXISTING.name)


def _may_hold_iso(_run: Run, node: Node) -> bool:
    return MACHINE_PROVIDERS[node["provider"]].can_eject and node.get("holds_iso", True)


def _applies_drift(_run: Run, node: Node) -> bool:
    return "passthrough_vm" in node["served"] and node["settings"]["passthrough_vm"]["apply_drift"]


def _may_drift(run: Run, node: Node) -> bool:
    return _applies_drift(run, node) and bool(node.get("drift", True))


def _has_certificate_work(run: Run) -> bool:
    return run.is_given(*(f"entitlement_{name}" for name in ("certificate", "content", "from_cluster", "state")))


def _builds_driver(run: Run) -> bool:
    return not run.is_given("entitlement_driver_is_prebuilt")


def _upgrades(vendor: str, run: Run) -> bool:
    """A version for one vendor leaves the other alone. Without either operator, NVIDIA's step says what is missing."""
    versions = ("operator_version", "operator_driver_version", "operator_driver_classes")
    named = [own for own in ("nvidia", "amd") if run.is_given(*(f"{own}_{name}" for name in versions))]
    packages = run.latest("packages", ())
    installed = [
        own for own, name in (("nvidia", "gpu-operator-certified"), ("amd", "amd-gpu-operator")) if name in packages
    ]
    return not run.description.steps[PREFLIGHT] or vendor in (named or installed or ["nvidia"])


def _lacks_gpus(run: Run, node: Node) -> bool:
    stages = ("nvidia_operator", "amd_operator", "gpu_sharing")
    return any(record.node and record.stage in stages for record in run.failures_of(node))


def _has_gpus(applies: Callable[[Run], bool], run: Run) -> bool:
    """A MachineSet may be scaled to zero."""
    has_set = any(own["ok"] and own["state"] == "present" for own in run.latest("machine_sets", ()))
    return bool(run.batch or has_set) and applies(run)


def _may_be_scaled_down(run: Run, node: Node) -> bool:
    """The node of a set that awaits its proof is kept from the autoscaler."""
    sets = (own for own in run.latest("machine_sets", ()) if node["name"] in own["nodes"])
    return bool(run.failures_of(node)) and any(own["autoscaled"] and not own["awaits_proof"] for own in sets)


def _is_live(run: Run) -> bool:
    return not run.description.reads_files


def _presence(stage: str) -> Step:
    return Step(stage, "presence", role="node_join", takes=_is_ours, keys=("name", "mac"))


# No mistake in the inventory may leave a pool paused in silence.
PAUSES = Step("preflight", "pauses", (PREFLIGHT,), tags=ALWAYS, inputs=("own_domain",), is_unconditional=True)
CLUSTER = Step("preflight", "cluster", (PREFLIGHT,), tags=ALWAYS, inputs=("expected_nodes",), is_cluster_wide=True)
DNS = Step("dns_records", BY_PROVIDER, inputs=("records",))
DHCP = Step("dhcp_reservations", BY_PROVIDER, inputs=("reservations",))
LOCATE = Step("passthrough_vm", "locate", goal="present", takes=_is_ours, once=True, inputs=("other_hypervisors",))
VMS = Step("passthrough_vm", BY_PROVIDER, goal="present", inputs=("vms", "server_settings"))
SERVERS = Step("bare_metal", BY_PROVIDER, goal="installed", inputs=("install_consent",))
RECIPES = Step("recipes", "resolve", goal="check", inputs=("recipes", "with_settings"))
RESOLVE = replace(RECIPES, goal="resolve")
GPUS = ("name", "gpu_count", "vendor")

MAKE_VMS = (
    replace(_presence("passthrough_vm"), once=True),
    LOCATE,
    replace(VMS, only_for_changes=True),
)
BOOT_SERVERS = (
    replace(_presence("bare_metal"), takes=lambda _run, node: "bare_metal" in node["served"]),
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
            _presence("passthrough_vm"),
            replace(VMS, goal="halted"),
            VMS,
            Step("passthrough_vm", "restore", goal="rebooted"),
        )
    ),
)
EJECT = tuple(
    replace(step, phases=(RUN,), entry="bare_metal/eject", takes=_may_hold_iso, real_only=True)
    for step in (_presence("bare_metal"), replace(SERVERS, goal="ejected"))
)
NFD = Step("nfd", "operator", applies=lambda run: not run.is_given("nfd_verify_only"), inputs=("vendors",))
# The plan's account may not run commands in pods.
HEALTH = Step("gpu_health", "check", (RUN,), real_only=True)
# The check that follows it gives the verdicts, so it also sees an Xid that the load has caused.
LOAD = Step("gpu_health", "load", (RUN,), applies=lambda run: run.is_given("gpu_health_level"), waits=True)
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
        applies=lambda run: _builds_driver(run) and not _has_certificate_work(run),
    ),
    Step("entitlement", "rollout", vendor="nvidia", applies=_has_certificate_work, is_cluster_wide=True, waits=True),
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
DIAGNOSE_FAILED = Step(
    "diagnosis",
    "diagnose",
    (DIAGNOSIS,),
    tags=("always", "diagnosis"),
    takes=lambda run, node: bool(run.failures_of(node)),
    real_only=True,
)
SITE = (
    replace(PAUSES, tags=("always", "preflight")),
    replace(CLUSTER, tags=("always", "preflight"), goal="adding"),
    replace(DNS, only_for_changes=True),
    replace(DHCP, only_for_changes=True),
    *MAKE_VMS,
    *DRIFT,
    *BOOT_SERVERS,
    Step("node_join", "approve", (RUN,), takes=_is_ours, keys=("name", "addresses"), waits=True),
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
    Step("entitlement", "entitlement", (RUN,), role="verify", goal="verify", vendor="nvidia", applies=_builds_driver),
)
UPGRADE = (
    PAUSES,
    CLUSTER,
    FIND_UNLESS_NAMED,
    Step("preflight", "operators", (PREFLIGHT,), is_cluster_wide=True),
    replace(RESOLVE, once=True, needed_by=("nvidia_operator", "amd_operator")),
    *(
        Step(
            f"{vendor}_operator",
            "upgrade_operator",
            applies=partial(_upgrades, vendor),
            vendor=vendor,
            keys=("name", "model"),
            is_cluster_wide=True,
        )
        for vendor in ("nvidia", "amd")
    ),
    Step(
        "smoke_test",
        "upgraded",
        (RUN,),
        goal="again",
        inputs=("recipes", "upgraded"),
        real_only=True,
        is_cluster_wide=True,
    ),
)
REMOVE_VMS, POWER_OFF = replace(VMS, goal="absent"), replace(SERVERS, goal="powered_off")
REMOVE = (
    PAUSES,
    CLUSTER,
    *(
        replace(step, phases=(LOOK,), tags=ALWAYS)
        for step in (_presence("node_remove"), replace(LOCATE, goal="absent"), REMOVE_VMS, POWER_OFF)
    ),
    # The drain makes its own forecast before it touches a node. A machine that still ran would register again.
    *(
        replace(step, phases=(RUN,), tags=UNTAGGED)
        for step in (
            Step("node_remove", "drain", keys=("name", "mac")),
            _presence("node_remove"),
            replace(VMS, goal="halted"),
            POWER_OFF,
            Step("node_remove", "delete", goal="deleted", keys=("name", "mac")),
            _presence("node_remove"),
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
UPGRADE_CHECK = (
    CLUSTER,
    Step("upgrade_check", "check", (RUN,), tags=ALWAYS, inputs=("recipes",), is_cluster_wide=True),
)
SEQUENCES = {
    "site": Sequence("run", SITE, stops_all=True),
    "plan": Sequence("plan", SITE, only_reports=True),
    "diagnose": Sequence("diagnosis", DIAGNOSE, only_reports=True),
    "verify": Sequence("verification", VERIFY, only_reports=True),
    "upgrade": Sequence("upgrade", UPGRADE, stops_all=True),
    "upgrade_check": Sequence("upgrade_check", UPGRADE_CHECK, only_reports=True, finds_nodes=True),
    "remove": Sequence("removal", REMOVE, named_by="node_remove_nodes", removes_nodes=True),
    "repair": Sequence("repair", (PAUSES, CLUSTER, *REPAIR), named_by="repair_nodes"),
    "machine_sets": Sequence("run", (MACHINE_SETS,), finds_nodes=True),
    "stack_nodes": Sequence("run", STACK_NODES, stops_all=True, finds_nodes=True, is_continued=True),
    "stack": Sequence("run", STACK, stops_all=True, finds_nodes=True, continues=True),
    "stack_absent": Sequence("uninstall", STACK_ABSENT, stops_all=True, finds_nodes=True),
}
