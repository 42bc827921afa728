"""The stages, and each playbook's sequence of steps through them. A step is one task file of a role."""

from __future__ import annotations

from .sequences.checks import DIAGNOSE, UPGRADE_CHECK, VERIFY
from .sequences.remove import REMOVE
from .sequences.render import RENDER
from .sequences.repair import REPAIR
from .sequences.shared import CLUSTER, PAUSES
from .sequences.site import SITE
from .sequences.stack import MACHINE_SETS, STACK, STACK_ABSENT, STACK_NODES
from .sequences.upgrade import UPGRADE
from .step import Sequence

# In the order of a report. All but gpu_count are roles, and tags.
STAGES = (
    *("preflight", "node_remove", "repair", "dns_records", "dhcp_reservations", "passthrough_vm", "bare_metal"),
    *("node_join", "gpu_machine_sets", "gpu_count", "nfd", "recipes", "entitlement", "nvidia_operator", "amd_operator"),
    *("gpu_monitoring", "gpu_health", "gpu_sharing", "smoke_test", "gpu_tenancy", "stack_remove", "upgrade_check"),
    *("render", "diagnosis"),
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
    "render": Sequence("render", RENDER, stops_all=True, finds_nodes=True, drafts=True),
    "stack_absent": Sequence("uninstall", STACK_ABSENT, stops_all=True, finds_nodes=True),
}
