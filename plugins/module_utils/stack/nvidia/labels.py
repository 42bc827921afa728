"""The labels by which a node steers the GPU Operator, and by which the operator reports a driver upgrade."""

from __future__ import annotations

from collections.abc import Iterable

from ...errors import GpuFleetError
from ...kube.kinds import Object
from ...kube.objects import labels_of, name_of

DEPLOY_OPERANDS = "nvidia.com/gpu.deploy.operands"
DEPLOY_DRA_DRIVER = "nvidia.com/gpu.deploy.dra-driver"
UPGRADE_STATE = "nvidia.com/gpu-driver-upgrade-state"
UPGRADE_QUEUED, UPGRADE_FAILED, UPGRADE_DONE = "upgrade-required", "upgrade-failed", "upgrade-done"


def opts_out(node: Object) -> bool:
    return labels_of(node).get(DEPLOY_OPERANDS) == "false"


def takes_driver(node: Object) -> bool:
    return not opts_out(node) and labels_of(node).get("nvidia.com/gpu.deploy.driver") not in ("false", "pre-installed")


def takes_upgrades(node: Object) -> bool:
    return takes_driver(node) and labels_of(node).get("nvidia.com/gpu-driver-upgrade.skip") != "true"


def upgrade_state(node: Object) -> str:
    return labels_of(node).get(UPGRADE_STATE) or UPGRADE_DONE


def refuse_during_upgrade(nodes: Iterable[Object]) -> None:
    if upgrading := [name_of(node) for node in nodes if upgrade_state(node) != UPGRADE_DONE]:
        raise GpuFleetError(
            f"A driver upgrade is under way on {', '.join(upgrading)}, and a change now could strand it. "
            f"See `oc get nodes -L {UPGRADE_STATE}`."
        )
