"""Rolls back new settings under which a pod that requests a GPU gets none."""

from __future__ import annotations

from collections.abc import Mapping

from ...kube.client import Cluster
from ...kube.kinds import Object
from .gpu_stack import GpuStack
from .guard_record import GuardRecord
from .plan import Plan
from .runtime import GUARD_VALUES


def roll_back(cluster: Cluster, stack: GpuStack, previous: Mapping[str, Object | None], timeout: float) -> None:
    """`previous` has, by `Setting.id`, the entries from before."""
    record = GuardRecord.read(cluster) or GuardRecord()
    steps = [(setting, previous[setting.id]) for setting in reversed(GUARD_VALUES) if setting.id in previous]
    Plan(stack, steps).apply(cluster, record, timeout)
    record.since = ""
    record.replaced = {name: entry for name, entry in record.replaced.items() if (name, entry) not in previous.items()}
    if record.mode == "enforce" or record.replaced or record.tolerations:
        record.save(cluster)
    else:
        GuardRecord.delete(cluster)
