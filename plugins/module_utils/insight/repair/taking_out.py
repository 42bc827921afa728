"""Cordons a node for its repair, with the record in the same write, and drains it."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...cluster import cordon
from ...cluster.drain.forecast import DRAINABLE, NodeForecast
from ...cluster.repair_record import RepairRecord, open_record
from ...kube.client import Cluster
from ...kube.kinds import Object
from ...kube.objects import timestamp
from ...machines.removal.node_drain import NodeDrain

SECONDS_PAST_GRACE_PERIOD = 60


def take_out(cluster: Cluster, node: Object, record: RepairRecord, check_mode: bool) -> list[str]:
    """Returns what it does."""
    earlier = open_record(node)
    record = replace(record, since=(earlier and earlier.since) or timestamp())
    if not check_mode:
        cordon.cordon(cluster, node, cordon.REPAIR, record)
    actions = {"cordon it": cordon.note_of(node) is None, f"record on the Node: {record.action}": record != earlier}
    return [action for action, is_due in actions.items() if is_due]


class RepairDrain(NodeDrain):
    """The pods of a dead node count as gone. Nothing deletes them, so none runs twice, and the power-off ends them."""

    def __init__(
        self, cluster: Cluster, params: Mapping[str, Any], records: Mapping[str, RepairRecord], check_mode: bool
    ) -> None:
        own = {"nodes": [{"name": name} for name in records], "purpose": cordon.REPAIR, "allow_not_ready": True}
        super().__init__(cluster, {**params, **own}, check_mode)
        self._records = records

    def _cordon(self, name: str) -> None:
        self.reports[name].actions += take_out(self._cluster, self._nodes[name], self._records[name], self._check_mode)

    def _is_stuck(self, pod: Object) -> bool:
        """A process that waits for a lost card cannot be killed."""
        overdue = timestamp(time.time() - SECONDS_PAST_GRACE_PERIOD)
        return bool(pod["metadata"].get("deletionTimestamp", "never") < overdue)

    def _forecast(self, names: Sequence[str]) -> dict[str, NodeForecast]:
        def without_stuck_pods(forecast: NodeForecast) -> NodeForecast:
            others = [finding for finding in forecast.blockers if finding.reason != "stuck-terminating"]
            return replace(forecast, blockers=others, verdict=forecast.verdict if others else DRAINABLE)

        return {name: without_stuck_pods(forecast) for name, forecast in super()._forecast(names).items()}
