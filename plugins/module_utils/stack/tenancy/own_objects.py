"""Creates, updates and deletes the objects that only the guard manages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.custom_resources import Change, apply_changes
from ...kube.kinds import RESOURCE_QUOTA, Kind, Object
from ...kube.objects import MANAGED_BY, dig, full_name, is_ours, name_of

NAME_PREFIX = "gpufleet-"


@dataclass
class OwnObjects:
    changes: list[Change] = field(default_factory=list)
    surplus: list[tuple[Kind, Object]] = field(default_factory=list)

    @classmethod
    def plan(cls, cluster: Cluster, kinds: Iterable[Kind], wanted: Sequence[tuple[Kind, Object]]) -> OwnObjects:
        live = {
            (kind, full_name(item)): item
            for kind in kinds
            for item in cluster.items(kind)
            if name_of(item).startswith(NAME_PREFIX)
        }
        changes = []
        for kind, item in wanted:
            found, settings = live.pop((kind, full_name(item)), None), item["spec"]
            if found and not is_ours(found):
                raise GpuFleetError(f"{kind.name} {full_name(item)} exists, and lacks the label {MANAGED_BY}.")
            if found and kind == RESOURCE_QUOTA:
                settings = {"hard": {**dict.fromkeys(dig(found, "spec", "hard", default=())), **settings["hard"]}}
            changes.append(Change(kind, found or item, settings, exists=found is not None))
            cluster.keep(kind, item)
        surplus = [(kind, item) for (kind, _name), item in live.items() if is_ours(item)]
        return cls([change for change in changes if change.is_needed], surplus)

    def apply(self, cluster: Cluster) -> None:
        apply_changes(cluster, self.changes, check_mode=False)
        for kind, item in self.surplus:
            cluster.delete(kind, item)
