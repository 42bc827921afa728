"""Which pool a node belongs to, what the operator says about it, and the order in which a pool is updated."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping

from ..kube.kinds import Object
from ..kube.objects import annotations_of, dig, is_cordoned, is_ready, labels_of, name_of, timestamp
from ..kube.selectors import label_selector

PREFIX = "machineconfiguration.openshift.io/"
ROLE = f"{PREFIX}role"
MASTER, WORKER = "master", "worker"
MAX_REBOOT_SECONDS = 3600


def note(node: Object, key: str) -> str:
    """One of the operator's annotations: `currentConfig`, `desiredConfig`, `state` or `reason`."""
    return annotations_of(node).get(PREFIX + key, "")


def target_of(pool: Object) -> str:
    return str(dig(pool, "spec", "configuration", "name", default=""))


def sources(pool: Object, part: str) -> set[str]:
    """The configs behind what the pool aims at (`spec`), or what it last reached (`status`)."""
    return {source.get("name", "") for source in dig(pool, part, "configuration", "source", default=())}


def selects_config(pool: Object, labels: Mapping[str, str]) -> bool:
    selector = dig(pool, "spec", "machineConfigSelector")
    return bool(selector) and label_selector(selector).matches(labels)


def pools_selecting(node: Object, pools: Iterable[Object]) -> list[str]:
    """Master takes precedence over custom pools, and those over worker. A node in several pools is not updated."""
    selectors = {name_of(pool): dig(pool, "spec", "nodeSelector") for pool in pools}
    # To the operator, a selector that asks for nothing matches nothing.
    asking = {name: label_selector(given) for name, given in selectors.items() if given and any(given.values())}
    names = [name for name, selector in asking.items() if selector.matches(labels_of(node))]
    return [MASTER] if MASTER in names else [name for name in names if name != WORKER] or names


def members_by_pool(nodes: Iterable[Object], pools: Iterable[Object]) -> dict[str, list[Object]]:
    """Each pool's nodes in the order of their update: those under way, then by zone, then the oldest."""

    def order(node: Object) -> tuple[bool, bool, str, str, str]:
        zone = labels_of(node).get("topology.kubernetes.io/zone")
        created = node["metadata"].get("creationTimestamp", "")
        return not is_updating(node), zone is None, zone or "", created, name_of(node)

    pools = list(pools)
    members: dict[str, list[Object]] = {name_of(pool): [] for pool in pools}
    for node in sorted(nodes, key=order):
        names = pools_selecting(node, pools)
        if len(names) == 1 and labels_of(node).get("kubernetes.io/os") != "windows":
            members[names[0]].append(node)
    return members


def max_unavailable(pool: Object, size: int) -> int:
    given = dig(pool, "spec", "maxUnavailable", default=1)
    number = str(given).rstrip("%")
    if not number.isdigit():
        return 1
    return max(1, size * int(number) // 100 if str(given).endswith("%") else int(number))


def is_updating(node: Object) -> bool:
    return note(node, "currentConfig") != note(node, "desiredConfig") or note(node, "state") not in ("", "Done")


def is_degraded(node: Object) -> bool:
    return note(node, "state") in ("Degraded", "Unreconcilable")


def why_unavailable(node: Object) -> str:
    """Why the node counts against its pool's maxUnavailable, other than by being updated."""
    if not is_ready(node):
        return "not Ready"
    for condition in dig(node, "status", "conditions", default=()):
        if condition["type"] in ("DiskPressure", "NetworkUnavailable") and condition["status"] != "False":
            return f"reporting {condition['type']}"
    return "cordoned" if is_cordoned(node) else ""


def _has_not_come_back(node: Object) -> bool:
    """The operator keeps reporting such a node as `Working`, and the pool does not degrade."""
    overdue = timestamp(time.time() - MAX_REBOOT_SECONDS)
    ready = (condition for condition in dig(node, "status", "conditions", default=()) if condition["type"] == "Ready")
    return not is_ready(node) and any((condition.get("lastTransitionTime") or overdue) < overdue for condition in ready)


def idle_unavailable(members: Iterable[Object]) -> list[str]:
    """Describes the unavailable nodes that the operator waits for and will not repair."""
    idle = (node for node in members if not is_updating(node) or _has_not_come_back(node))
    return [f"{name_of(node)} is {why_unavailable(node)}" for node in idle if why_unavailable(node)]
