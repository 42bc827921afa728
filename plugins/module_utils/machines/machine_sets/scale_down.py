"""Which Machines leave when a set shrinks. The Machine API drains them, and would wait for ever on a blocked drain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...cluster.drain.forecast import BLOCKED
from ...cluster.drain.model import Snapshot
from ...cluster.drain.reading import read_snapshot
from ...cluster.eviction import holding_up
from ...consent import Consent
from ...errors import GpuFleetError
from ...gpu.dra import DraGpus
from ...gpu.pods import gpus_held
from ...kube.client import Cluster
from ...kube.kinds import POD, Object
from ...kube.objects import annotations_of, dig, is_ready, name_of
from ...wording import listing
from ..removal.batch_forecast import follow_ups, joint_forecast
from ..removal.data_at_risk import DataAtRisk
from ..removal.node_drain import DATA_WARNINGS
from .machine_api import PREFIX, cloud_error, node_name_of

DELETE_FIRST = f"{PREFIX}delete-machine"
OUR_MARK = "gpufleet.openshift"
OBJECTIONS_SHOWN = 5


def goes_first(machine: Object) -> bool:
    """The Machine API ranks these as high as one that we mark, so it may take them instead."""
    marks = [annotations_of(machine).get(key) for key in (DELETE_FIRST, f"{PREFIX}cluster-api-delete-machine")]
    has_failed = dig(machine, "status", "errorReason") or dig(machine, "status", "errorMessage")
    return bool(has_failed) or any(mark not in (None, "", OUR_MARK) for mark in marks)


@dataclass
class Verdict:
    objections: list[str] = field(default_factory=list)
    costs: list[str] = field(default_factory=list)


class ScaleDown:
    """One serves all the sets of a call, so that none counts on room in a node that another gives up."""

    def __init__(self, cluster: Cluster, nodes: Mapping[str, Object], discard_data: Consent) -> None:
        self._cluster, self._nodes, self._discard_data = cluster, nodes, discard_data
        self._dra = DraGpus.of(cluster)
        self._leaving: list[str] = []
        self._pods: dict[str, list[Object]] = {}

    def choose(
        self, machines: Sequence[Object], count: int, outdated: Sequence[Object]
    ) -> tuple[list[Object], list[str]]:
        """So many Machines, the idlest first, and what their removal costs. Fails if not enough can go."""
        self._read_pods(machines)
        snapshot = self._snapshot(machines)
        chosen = [machine for machine in machines if goes_first(machine) or count == len(machines)]
        verdict, objections = self._judge(snapshot, chosen), []
        others = [machine for machine in machines if machine not in chosen and not verdict.objections]
        for machine in sorted(others, key=lambda machine: (*self._load(machine), machine not in outdated)):
            if len(chosen) < count:
                if (with_it := self._judge(snapshot, [*chosen, machine])).objections:
                    objections += with_it.objections
                else:
                    chosen, verdict = [*chosen, machine], with_it
        if verdict.objections or len(chosen) < count:
            said = list(dict.fromkeys(verdict.objections + objections))[:OBJECTIONS_SHOWN]
            raise GpuFleetError(f"{count} of its Machines must go, and not so many can. {' '.join(said)}")
        self._leaving += self._nodes_of(chosen)
        return chosen[:count], verdict.costs

    def _nodes_of(self, machines: Sequence[Object]) -> list[str]:
        return [name for name in map(node_name_of, machines) if name in self._nodes]

    def _read_pods(self, machines: Sequence[Object]) -> None:
        found: dict[str, list[Object]] = {name: [] for name in self._nodes_of(machines)}
        for pod in self._cluster.items(POD) if found else ():
            found.get(pod["spec"].get("nodeName"), []).append(pod)
        self._pods |= found

    def _to_evict(self, node: str) -> list[Object]:
        return holding_up(self._pods.get(node, ()), kubelet_is_gone=True)

    def _snapshot(self, machines: Sequence[Object]) -> Snapshot | None:
        """None if no drain has anything to evict."""
        names = [*self._leaving, *self._nodes_of(machines)]
        return read_snapshot(self._cluster, self._nodes.values(), names) if any(map(self._to_evict, names)) else None

    def _load(self, machine: Object) -> tuple[int, ...]:
        node, pods = self._nodes.get(node_name_of(machine)), self._to_evict(node_name_of(machine))
        gpus = sum(gpus_held(pods, self._dra).values())
        return node is not None, gpus, not cloud_error(machine), is_ready(node or {}), len(pods)

    def _judge(self, snapshot: Snapshot | None, machines: Sequence[Object]) -> Verdict:
        verdict, names = Verdict(), self._nodes_of(machines)
        together = [*self._leaving, *names]
        at_risk = DataAtRisk(self._cluster, self._nodes, together, for_good=True)
        for name in names:
            losses = at_risk.on(name, self._pods[name])
            verdict.costs += [*losses, *follow_ups(self._pods[name])]
            if losses and not self._discard_data.covers(name):
                verdict.objections.append(
                    f"The removal of {name} needs consent. {' '.join(losses)} Save or move what is needed, then name "
                    "the node in gpu_machine_sets_discard_data (the module's discard_data)."
                )
        # The Machine API does not wait for the pods of a node that is down.
        ready = [name for name in together if is_ready(self._nodes[name])]
        for name, forecast in joint_forecast(snapshot, ready).items() if snapshot and names else ():
            blockers = listing([finding.message for finding in forecast.blockers])
            if forecast.verdict == BLOCKED or any(finding.reason == "ceph-health" for finding in forecast.blockers):
                verdict.objections.append(f"The drain of {name} would not finish safely. {blockers}")
            elif name in names:
                verdict.costs += [f.message for f in forecast.warnings if f.reason not in DATA_WARNINGS]
                verdict.costs += [f"The drain of {name} may not finish. {blockers}"] if blockers else []
        return verdict


def describe(machine: Object) -> str:
    node = node_name_of(machine)
    return f"Machine {name_of(machine)}" + (f" (Node {node})" if node not in ("", name_of(machine)) else "")
