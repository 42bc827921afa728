"""Which of our MachineConfigPools can go, and how one stops depending on NFD. No node may change its pool."""

from __future__ import annotations

from collections.abc import Collection

from ...cluster.later_nodes.node_rules import POOL_LABEL
from ...cluster.machine_config.gpu_pool import role_label
from ...cluster.pools import WORKER, pools_selecting, selects_config
from ...kube.kinds import MACHINE_CONFIG, MACHINE_CONFIG_POOL
from ...kube.objects import dig, labels_of, name_of, owners_of
from ...kube.selectors import Selector, label_selector
from ...wording import listing
from .components import Target, is_removable
from .snapshot import Snapshot


def _selector(pool: Target) -> Selector:
    return label_selector(dig(pool.item, "spec", "nodeSelector"))


def selected_nodes(snapshot: Snapshot, pool: Target) -> list[str]:
    return [name for name, node in snapshot.stack.nodes.items() if _selector(pool).matches(labels_of(node))]


def can_select_by_role(snapshot: Snapshot, pool: Target) -> bool:
    """Whether this pool selects by the label that our rule gives, and its role would bring in no other node."""
    name = name_of(pool.item)
    with_role = {own for own, node in snapshot.stack.nodes.items() if labels_of(node).get(role_label(name)) == ""}
    return (
        is_removable(pool.item)
        and dig(pool.item, "spec", "nodeSelector", "matchLabels") == {POOL_LABEL: name}
        and with_role <= set(selected_nodes(snapshot, pool))
    )


def pools_selecting_by(snapshot: Snapshot, labels: Collection[str]) -> list[Target]:
    """Less those that the removal can make independent of these labels."""
    return [
        pool
        for pool in snapshot.all(MACHINE_CONFIG_POOL)
        if any(each.key in labels for each in _selector(pool).requirements) and not can_select_by_role(snapshot, pool)
    ]


def need_for_pool(snapshot: Snapshot, pool: Target) -> str:
    pools = snapshot.lists[MACHINE_CONFIG_POOL]
    members = [
        name for name, node in snapshot.stack.nodes.items() if name_of(pool.item) in pools_selecting(node, pools)
    ]
    if members:
        return (
            f"{listing(members)} would reboot. To accept that, take its label off them (`oc label nodes --all "
            f"{role_label(name_of(pool.item))}-`), and run this again when they are updated"
        )
    if dig(pool.item, "status", "machineCount"):
        return "it still counts nodes. Run this again when `oc get machineconfigpools` shows none"
    workers = [each for each in pools if name_of(each) == WORKER]
    for config in snapshot.all(MACHINE_CONFIG):
        selecting = [each for each in (pool.item, *workers) if selects_config(each, labels_of(config.item))]
        if selecting == [pool.item] and not is_removable(config.item) and not owners_of(config.item):
            return f"it selects {config}, which the collection does not own"
    return ""
