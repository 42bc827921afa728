"""Checks that an upgrade policy's `maxUnavailable` lets the operator start on the nodes."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from ...errors import GpuFleetError
from ...kube.kinds import Object
from ...kube.objects import annotations_of, dig, is_cordoned, is_ready, name_of
from ...wording import listing
from .labels import UPGRADE_DONE, UPGRADE_QUEUED, takes_upgrades, upgrade_state

# The operator sets this on a node that was cordoned before the upgrade, and leaves that node cordoned.
WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"


def _stays_unavailable(node: Object, released: Collection[str]) -> bool:
    if dig(node, "status", "conditions") and not is_ready(node):
        return True
    is_upgrading = upgrade_state(node) != UPGRADE_DONE and takes_upgrades(node)
    is_lifted = name_of(node) in released or (is_upgrading and WAS_CORDONED not in annotations_of(node))
    return is_cordoned(node) and not is_lifted


def _limit(most: str, total: int) -> int:
    try:
        return math.ceil(int(most[:-1]) * total / 100) if most.endswith("%") else int(most)
    except ValueError:
        raise GpuFleetError(f"upgradePolicy.maxUnavailable is a number or a percentage, not {most!r:.100}.") from None


def check_max_unavailable(
    nodes: Sequence[Object], policy: Object, due: Collection[str], released: Collection[str]
) -> None:
    """`nodes` share the upgrade policy. The `due` ones get a new driver, and we uncordon the `released` ones."""
    # The operator starts on a cordoned node whatever the limit.
    unstarted = (node for node in nodes if upgrade_state(node) in (UPGRADE_DONE, UPGRADE_QUEUED))
    waiting = [name_of(node) for node in unstarted if name_of(node) in due and not is_cordoned(node)]
    unavailable = [name_of(node) for node in nodes if _stays_unavailable(node, released)]
    most = str(policy.get("maxUnavailable", "25%"))
    if waiting and len(unavailable) >= _limit(most, len(nodes)):
        raise GpuFleetError(
            f"The operator would not start on {listing(waiting)}: {len(unavailable)} of {len(nodes)} nodes are "
            f"cordoned or not ready ({listing(unavailable) or 'none'}), and upgradePolicy.maxUnavailable is {most}. "
            "Bring those back (`oc adm uncordon`), or raise the limit in nvidia_operator_cluster_policy or, from "
            "operator 26.7, in the driver class's spec."
        )
