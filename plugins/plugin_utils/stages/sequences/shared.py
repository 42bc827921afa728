"""The steps that several playbooks take."""

from __future__ import annotations

from dataclasses import replace

from ...providers import EXISTING
from ..records import DIAGNOSIS, PREFLIGHT, RUN, Node
from ..run import Run
from ..step import ALWAYS, BY_PROVIDER, Step


def is_ours(_run: Run, node: Node) -> bool:
    return bool(node["provider"] != EXISTING.name)


def builds_driver(run: Run) -> bool:
    return not run.is_given("entitlement_driver_is_prebuilt")


def presence(stage: str) -> Step:
    return Step(stage, "presence", role="node_join", takes=is_ours, keys=("name", "mac"))


# No mistake in the inventory may leave a pool paused in silence.
PAUSES = Step("preflight", "pauses", (PREFLIGHT,), tags=ALWAYS, inputs=("own_domain",), is_unconditional=True)
CLUSTER = Step("preflight", "cluster", (PREFLIGHT,), tags=ALWAYS, inputs=("expected_nodes",), is_cluster_wide=True)
DNS = Step("dns_records", BY_PROVIDER, inputs=("records",))
DHCP = Step("dhcp_reservations", BY_PROVIDER, inputs=("reservations",))
LOCATE = Step(
    "passthrough_vm", "locate", goal="present", takes=is_ours, once=True, inputs=("other_hypervisors", "has_vms")
)
VMS = Step(
    "passthrough_vm", BY_PROVIDER, goal="present", inputs=("vms", "server_settings", "cluster_images", "platform")
)
SERVERS = Step("bare_metal", BY_PROVIDER, goal="installed", inputs=("install_consent",))
RECIPES = Step("recipes", "resolve", goal="check", inputs=("recipes", "with_settings"))
RESOLVE = replace(RECIPES, goal="resolve")
GPUS = ("name", "gpu_count", "vendor")
# The plan's account may not run commands in pods.
HEALTH = Step("gpu_health", "check", (RUN,), real_only=True)
# The check that follows it gives the verdicts, so it also sees an Xid that the load has caused.
LOAD = Step("gpu_health", "load", (RUN,), applies=lambda run: run.is_given("gpu_health_level"), waits=True)
DIAGNOSE_FAILED = Step(
    "diagnosis",
    "diagnose",
    (DIAGNOSIS,),
    tags=("always", "diagnosis"),
    takes=lambda run, node: bool(run.failures_of(node)),
    real_only=True,
)
