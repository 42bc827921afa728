"""One call of node_drain: drains a batch of nodes, deletes them or uncordons them. Each node has its own result."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Callable

from ...cluster import cordon
from ...cluster.drain.forecast import BLOCKED, DRAINABLE, UNKNOWN, NodeForecast
from ...cluster.drain.reading import read_snapshot
from ...cluster.eviction import Evictor, holding_up, pods_on
from ...cluster.repair_record import open_record
from ...consent import Consent
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.kinds import NODE, Object
from ...kube.node_wait import NodeState, Outcome, Waiting, wait_for_nodes
from ...kube.objects import full_name, is_control_plane, is_ready, is_terminating, name_of
from ...kube.waiter import Watch
from ...wording import listing
from ..owners import Owners
from ..targets import read_targets
from .batch_forecast import follow_ups, joint_forecast
from .data_at_risk import DataAtRisk

BLOCKERS_SHOWN = 5
# The forecast warns of these too, but not on a dead node or without drain_check.
DATA_WARNINGS = ("empty-dir", "not-recreated")


@dataclass
class Report:
    name: str
    registered: bool
    reason: str = ""
    actions: list[str] = field(default_factory=list)
    costs: list[str] = field(default_factory=list)
    verdict: str = DRAINABLE


def _blockers(forecast: NodeForecast) -> str:
    messages = [finding.message for finding in forecast.blockers]
    more = [f"And {len(messages) - BLOCKERS_SHOWN} more."] if len(messages) > BLOCKERS_SHOWN else []
    return " ".join(messages[:BLOCKERS_SHOWN] + more)


class NodeDrain:
    def __init__(self, cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> None:
        self._cluster, self._params, self._check_mode = cluster, params, check_mode
        self._purpose = cordon.REMOVAL if params["state"] == "deleted" else params["purpose"]
        self._discard_data, self._allow_not_ready, self._drain_check = (
            Consent.parse(params[option], option) for option in ("discard_data", "allow_not_ready", "drain_check")
        )
        self._macs = read_targets(params["nodes"])
        self._nodes = {name_of(node): node for node in cluster.items(NODE)}
        self.reports = {name: Report(name, name in self._nodes) for name in self._macs}

    def _remaining(self) -> list[str]:
        return [name for name, report in self.reports.items() if report.registered and not report.reason]

    def _refuse_managed_nodes(self) -> None:
        owners = Owners.read(self._cluster) if self._purpose == cordon.REMOVAL else None
        for name, report in self.reports.items():
            node = self._nodes.get(name)
            if node and is_control_plane(node):
                report.reason = f"{name} is a control-plane node. Follow OpenShift's procedure for etcd members."
            elif owners:
                report.reason = owners.objection(name, self._macs[name], node)

    def _has_lost_its_kubelet(self, name: str) -> bool:
        """Either the caller says so, or an earlier run emptied the node and switched it off."""
        note = cordon.note_of(self._nodes[name])
        return not is_ready(self._nodes[name]) and bool(self._allow_not_ready.covers(name) or (note and note.drained))

    def _forecast(self, names: Sequence[str]) -> dict[str, NodeForecast]:
        return joint_forecast(read_snapshot(self._cluster, self._nodes.values(), names), names) if names else {}

    def _protect_data(self, pods: Mapping[str, list[Object]]) -> None:
        for_good = self._purpose == cordon.REMOVAL
        at_risk = DataAtRisk(self._cluster, self._nodes, pods.keys(), for_good)
        for name, its_pods in pods.items():
            report, losses = self.reports[name], at_risk.on(name, its_pods)
            report.costs += [loss for loss in losses if loss not in report.costs]
            if losses and not self._discard_data.covers(name):
                report.reason = (
                    f"{report.reason} The {'removal' if for_good else 'drain'} of {name} needs consent. "
                    f"{' '.join(losses)} Save or move what is needed, then set node_remove_discard_data=true for this "
                    "node (the module's discard_data)."
                ).strip()

    def _check_drain(self, pods: Mapping[str, list[Object]]) -> None:
        busy = [name for name in pods if holding_up(pods[name], self._has_lost_its_kubelet(name))]
        for name in pods if self._purpose == cordon.REMOVAL else ():
            self.reports[name].costs += follow_ups(pods[name])
        for name in busy:
            self.reports[name].verdict = UNKNOWN
            if not is_ready(self._nodes[name]) and not self._has_lost_its_kubelet(name):
                self.reports[name].reason = (
                    f"{name} is not Ready, so nothing can confirm that its pods have stopped. Repair it or, if it is "
                    "dead, remove it with node_remove_allow_not_ready=true (the module's allow_not_ready)."
                )
        judged = [name for name in busy if is_ready(self._nodes[name]) and self._drain_check.covers(name)]
        for name, forecast in self._forecast(judged).items():
            self.reports[name].costs += [f.message for f in forecast.warnings if f.reason not in DATA_WARNINGS]
            self.reports[name].verdict = forecast.verdict
            if forecast.verdict == BLOCKED:
                self.reports[name].reason = f"The drain of {name} would not finish. {_blockers(forecast)}"
            elif any(finding.reason == "ceph-health" for finding in forecast.blockers):
                # Other unknown blockers just stop the eviction. This eviction would succeed and risk data.
                self.reports[name].reason = f"The drain of {name} would put data at risk. {_blockers(forecast)}"
            elif forecast.blockers:
                self.reports[name].costs.append(f"The drain may not finish. {_blockers(forecast)}")
        self._protect_data(pods)

    def _is_stuck(self, _pod: Object) -> bool:
        return False

    def _evict(self, names: Sequence[str]) -> None:
        evictor = Evictor(self._cluster, list(filter(self._has_lost_its_kubelet, names)), self._is_stuck)
        try:
            outcomes = evictor.drain(names, self._params["wait_timeout"])
        finally:
            for name, evicted in evictor.evicted.items():
                self.reports[name].actions += [f"evict {pod}" for pod in evicted.values()]
        for name, outcome in outcomes.items():
            self.reports[name].reason = "" if outcome.ok else outcome.reason
        # The Eviction API's refusal does not say what has used the budget up.
        stuck = [name for name in names if not outcomes[name].ok and is_ready(self._nodes[name])]
        for name, forecast in self._forecast(stuck).items():
            self.reports[name].reason = f"{self.reports[name].reason} {_blockers(forecast)}".strip()

    def _cordon(self, name: str) -> None:
        node = self._nodes[name]
        if not cordon.note_of(node) if self._check_mode else cordon.cordon(self._cluster, node, self._purpose):
            self.reports[name].actions.append("cordon it")

    def _uncordon(self, name: str) -> None:
        """Only its own proof ends a repair that had begun before this call."""
        if open_record(self._nodes[name]):
            return
        node = self._nodes[name] if self._check_mode else self._cluster.get(NODE, name)
        note = cordon.note_of(node) if node else None
        if node and note and (self._check_mode or cordon.restore(self._cluster, node)):
            self.reports[name].actions.append("leave it cordoned, as it was" if note.was_cordoned else "uncordon it")

    def _drain(self, names: Sequence[str]) -> None:
        # All are cordoned first, or a pod would move from one to the next.
        for name in names:
            self._cordon(name)
        # A pod may have arrived since the first check.
        self._protect_data({name: pods_on(self._cluster, name) for name in names})
        if names := self._remaining():
            self._evict(names)
        for name in self._remaining():
            if node := self._cluster.get(NODE, name):
                cordon.mark_drained(self._cluster, node, self._purpose)

    def drain(self) -> None:
        self._refuse_managed_nodes()
        pods = {name: pods_on(self._cluster, name) for name in self._remaining()}
        self._check_drain(pods)
        names = self._remaining()
        if self._check_mode:
            for name in names:
                leaving = holding_up(pods[name], self._has_lost_its_kubelet(name))
                self._cordon(name)
                self.reports[name].actions += [f"evict {full_name(pod)}" for pod in leaving if not is_terminating(pod)]
        elif names:
            try:
                self._drain(names)
            except GpuFleetError:
                for name in names:
                    with contextlib.suppress(GpuFleetError):  # the first error says more
                        self._uncordon(name)
                raise
        for name in pods:
            if self.reports[name].reason:
                self._uncordon(name)

    def _wait(self, what: str, state_of: Callable[[Object], NodeState]) -> None:
        def judge(names: Sequence[str], nodes: list[Object]) -> dict[str, NodeState]:
            self._nodes = {name_of(node): node for node in nodes}
            return {n: state_of(self._nodes[n]) if n in self._nodes else Outcome(True, "gone") for n in names}

        if names := self._remaining():
            outcomes = wait_for_nodes(self._cluster, what, names, [Watch(NODE)], judge, self._params["wait_timeout"])
            for name, outcome in outcomes.items():
                self.reports[name].reason = "" if outcome.ok else outcome.reason

    def restore(self) -> None:
        def state_of(node: Object) -> NodeState:
            note = cordon.note_of(node)
            if note is None or note.purpose != self._purpose:
                return Outcome(True, "not drained for this")
            # A Node stays Ready for a while after its machine has stopped.
            stale = self._params["rebooted"] and note.boot_id and note.boot_id == cordon.boot_id(node)
            if stale or not is_ready(node):
                return Waiting("it has not come back", "It stays cordoned. Look at its console, then run this again.")
            return Outcome(True, "Ready")

        if not self._check_mode:
            self._wait("the nodes to be Ready", state_of)
        for name in self._remaining():
            note = cordon.note_of(self._nodes[name]) if name in self._nodes else None
            if note and note.purpose == self._purpose:
                self._uncordon(name)

    def _is_switched_off(self, node: Object) -> NodeState:
        name, note = name_of(node), cordon.note_of(node)
        if note is None or not note.drained:
            return Outcome(False, f"{name} has not been drained, or was uncordoned since. Run the removal again.")
        if is_ready(node):
            return Waiting(
                "it is drained, and still Ready; switch it off if nothing else does",
                "A machine that runs would register again, so its Node stays, cordoned. Switch it off, or correct the "
                "inventory if it runs elsewhere, and run this again.",
            )
        if left := holding_up(pods_on(self._cluster, name), kubelet_is_gone=True):
            pods = listing(list(map(full_name, left)))
            return Outcome(False, f"{name} has got {pods} since its drain. Run the removal again.")
        return Outcome(True, "off")

    def delete(self) -> None:
        self._refuse_managed_nodes()
        if not self._check_mode:
            self._wait("the machines to be off", self._is_switched_off)
        for name in self._remaining():
            if name in self._nodes:
                if not self._check_mode:
                    self._cluster.delete(NODE, self._nodes[name])
                self.reports[name].actions.append("delete the Node")
        if not self._check_mode:
            self._wait("the Nodes to go", _still_exists)

    def result(self) -> dict[str, Any]:
        reports = self.reports.values()
        lines = [f"{report.name}: {action}\n" for report in reports for action in report.actions]
        return {
            "changed": bool(lines),
            "nodes": [
                {**asdict(report), "ok": not report.reason, "verdict": BLOCKED if report.reason else report.verdict}
                for report in reports
            ],
            "diff": {"before": "", "after": "".join(lines)},
        }


def _still_exists(node: Object) -> Waiting:
    finalizers = ", ".join(node["metadata"].get("finalizers") or ()) or "none"
    return Waiting(f"it still exists (finalizers: {finalizers})", "Their controllers must finish; do not strip them.")


def node_drain(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    operation = NodeDrain(cluster, params, check_mode)
    try:
        {"drained": operation.drain, "restored": operation.restore, "deleted": operation.delete}[params["state"]]()
    except GpuFleetError as error:
        error.result.update(changed=operation.result()["changed"])
        raise
    return operation.result()
