"""Rolls back new settings under which a pod that requests a GPU gets none."""

from __future__ import annotations

from collections.abc import Mapping

from ...kube.client import Cluster
from ...kube.kinds import Object
from .ledger import Ledger
from .plan import Plan
from .runtime import GUARD_VALUES
from .site import Site


def roll_back(cluster: Cluster, site: Site, previous: Mapping[str, Object | None], timeout: float) -> None:
    """`previous` has, by `Setting.id`, the entries from before."""
    ledger = Ledger.read(cluster) or Ledger()
    steps = [(setting, previous[setting.id]) for setting in reversed(GUARD_VALUES) if setting.id in previous]
    Plan(site, steps).carry_out(cluster, ledger, timeout)
    ledger.since = ""
    ledger.replaced = {name: entry for name, entry in ledger.replaced.items() if (name, entry) not in previous.items()}
    if ledger.mode == "enforce" or ledger.replaced or ledger.tolerations:
        ledger.save(cluster)
    else:
        Ledger.delete(cluster)
