"""What the guard has added, kept in a ConfigMap. It is written before each change, so no killed run loses an entry."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.custom_resources import Change, apply_changes
from ...kube.kinds import CONFIG_MAP, Object
from ...kube.objects import MANAGED_BY, dig
from ...kube.own_namespace import OWN_NAMESPACE, ensure_own_namespace
from ...kube.ownership import gitops_owner

NAME, KEY, FORMAT = "gpu-tenancy", "ledger.json", 1
RECORD_OBJECT = f"ConfigMap {OWN_NAMESPACE}/{NAME}"


@dataclass
class GuardRecord:
    # `protect` or `enforce`, which a later `protect` does not undo. Empty until the tenancy stage has run.
    mode: str = ""
    taint: bool = False
    # When the toolkit began to refuse the variable. Empty until that has been seen.
    since: str = ""
    # By `Setting.id`: the entry that the ClusterPolicy had before, or null.
    replaced: dict[str, Object | None] = field(default_factory=dict)
    # Each is `kind/namespace/name/section/field`.
    tolerations: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, cluster: Cluster) -> GuardRecord | None:
        """None while the guard is off."""
        stored = cluster.get(CONFIG_MAP, NAME, OWN_NAMESPACE)
        if stored is None:
            return None
        try:
            data = json.loads(dig(stored, "data", KEY))
            if data.pop("format") == FORMAT:
                # 0.1.0 stored no mode, and kept a record only under `enforce`.
                return cls(**{"mode": "enforce", **data})
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise GpuFleetError(
            f"{RECORD_OBJECT} is damaged or from a later release, so what the guard added is unknown. "
            f"See `oc get configmap {NAME} -n {OWN_NAMESPACE} -o yaml`."
        )

    def note_tolerations(self, ids: Iterable[str]) -> None:
        self.tolerations = sorted({*self.tolerations, *ids})

    def forget_tolerations(self, ids: Iterable[str]) -> None:
        gone = set(ids)
        self.tolerations = [name for name in self.tolerations if name not in gone]

    def save(self, cluster: Cluster, check_mode: bool = False) -> None:
        """A record that comes from Git has no time, which would differ at each `render`."""
        live, stored = cluster.get(CONFIG_MAP, NAME, OWN_NAMESPACE), self.read(cluster)
        record = replace(self, since="") if cluster.is_draft else self
        if stored and live and gitops_owner(live):
            record = replace(self, since=stored.since)
        data = {KEY: json.dumps({"format": FORMAT, **asdict(record)}, sort_keys=True)}
        if not live and cluster.takes_writes(check_mode):
            ensure_own_namespace(cluster)
        item = live or CONFIG_MAP.new(NAME, OWN_NAMESPACE, metadata={"labels": MANAGED_BY})
        change = Change(CONFIG_MAP, item, {} if stored == record else data, exists=bool(live), part="data")
        apply_changes(cluster, [change], check_mode)

    @staticmethod
    def delete(cluster: Cluster) -> None:
        cluster.delete(CONFIG_MAP, CONFIG_MAP.new(NAME, OWN_NAMESPACE))
