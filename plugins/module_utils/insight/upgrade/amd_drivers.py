"""Whether AMD's driver would be built for each new kernel."""

from __future__ import annotations

from dataclasses import dataclass

from ...kube.kinds import DEVICE_CONFIG, NODE, Object
from ...kube.objects import full_name
from ...kube.ownership import gitops_owner
from ...kube.version import numbers_of
from ...stack.amd.spec import builds_driver, selected_nodes
from .checklist import BLOCKED, UNKNOWN, UPGRADE, Checklist
from .route import Hop
from .snapshot import Snapshot
from .support import AMD_DEFAULT_DRIVER, AMD_DRIVERS, NEWEST_AMD_DRIVER, rhel_of


@dataclass
class AmdDriver:
    """`version` is the one that runs after the steps so far."""

    config: Object
    version: str


def amd_drivers(snapshot: Snapshot) -> list[AmdDriver]:
    """The kernel's own driver comes with each release, so it is left out."""
    return [
        AmdDriver(config, str(spec["driver"].get("version") or AMD_DEFAULT_DRIVER))
        for config in snapshot.all(DEVICE_CONFIG)
        if builds_driver(spec := config.get("spec") or {}) and selected_nodes(spec, snapshot.all(NODE))
    ]


def check_amd_driver(driver: AmdDriver, hop: Hop, checklist: Checklist) -> None:
    subject, rhel, version = f"DeviceConfig {full_name(driver.config)}", rhel_of(hop.minor), numbers_of(driver.version)
    if not version or version[:2] > NEWEST_AMD_DRIVER:
        evidence = f"this release of the collection does not know its driver {driver.version}"
        remedy = f"Look driver {driver.version} up in AMD's support matrix, or update this collection."
        checklist.add(UNKNOWN, "driver-unknown", subject, evidence, remedy)
    elif rhel != rhel_of(hop.start) and version < numbers_of(floor := AMD_DRIVERS.get(rhel, "")):
        owner = gitops_owner(driver.config)
        command = f"`{UPGRADE} -e amd_operator_driver_version={floor} -e amd_operator_restart_drivers=true`"
        remedy = f"Move the driver of {subject} to {floor} or later, which reboots its nodes: "
        remedy += f"do that in {owner}, which owns it." if owner else f"{command}."
        evidence = f"its driver {driver.version} is older than RHEL {rhel}, the OS of {hop.version}"
        checklist.add(BLOCKED, "driver-too-old", subject, evidence, remedy)
        driver.version = floor
