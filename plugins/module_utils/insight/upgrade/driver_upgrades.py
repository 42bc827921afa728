"""Driver upgrades that have not ended. The reboots would interrupt them, and change two things at once."""

from __future__ import annotations

from collections.abc import Sequence

from ...kube.kinds import NODE
from ...kube.objects import name_of
from ...stack.amd.allocatable import UNDER_WAY, has_failed
from ...stack.amd.spec import module_status, selected_nodes
from ...stack.nvidia.labels import UPGRADE_DONE, UPGRADE_STATE, takes_upgrades, upgrade_state
from ...wording import listing
from .amd_drivers import AmdDriver
from .checklist import BLOCKED, Checklist
from .nvidia_drivers import DriverGroup
from .snapshot import Snapshot


def check_driver_upgrades(
    snapshot: Snapshot, groups: Sequence[DriverGroup], amd: Sequence[AmdDriver], checklist: Checklist
) -> None:
    nvidia_states = {
        name_of(node): upgrade_state(node)
        for group in groups
        for node in group.nodes
        if takes_upgrades(node) and upgrade_state(node) != UPGRADE_DONE
    }
    amd_states = {
        name_of(node): module["status"]
        for driver in amd
        for node in selected_nodes(driver.config["spec"], snapshot.all(NODE))
        if (module := module_status(driver.config, node)).get("status") in UNDER_WAY or has_failed(module)
    }
    for states, command in ((nvidia_states, f"nodes -L {UPGRADE_STATE}"), (amd_states, "deviceconfig -A -o yaml")):
        if states:
            evidence = f"the upgrade of the driver has not ended: {listing(sorted(set(states.values())))}"
            remedy = f"Finish the driver's upgrade on {listing(list(states))}: `oc get {command}`."
            checklist.add(BLOCKED, "driver-upgrading", listing(list(states)), evidence, remedy)
