"""One call of gpu_machine_set: plans every set, writes, and waits. Each set has its own result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ...consent import Consent
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.diffs import step_diff
from ...kube.kinds import MACHINE_SET, NODE, Object
from ...kube.node_wait import NodeState, Outcome, wait_for_nodes
from ...kube.objects import name_of
from ...kube.waiter import Watch
from ...wording import listing
from ..owners import MACHINE
from . import autoscaling
from .instance_types import Gpus
from .machine_api import NAMESPACE
from .plan import HOLD, NOTE_PROOF, RELEASE, Planner, SetPlan, object_name_of
from .progress import SetProgress
from .request import SetRequest, read_requests
from .scale_down import ScaleDown
from .state import MachineApiState


class Operation:
    def __init__(self, cluster: Cluster, requests: Sequence[SetRequest], check_mode: bool, waits: bool) -> None:
        self._cluster, self._check_mode, self._waits = cluster, check_mode, waits
        self._state = MachineApiState.read(cluster)
        self._machines, self._nodes = self._state.machines, self._state.nodes
        plans = [SetPlan(request, object_name_of(request.name, self._state)) for request in requests]
        if twice := [name for name, count in Counter(plan.object_name for plan in plans).items() if count > 1]:
            raise GpuFleetError(
                f"The list names MachineSet {', '.join(twice)} more than once. Keep one entry for each."
            )
        self._plans = {plan.request.name: plan for plan in plans}
        self._changes: dict[str, list[str]] = {name: [] for name in self._plans}
        self._diffs: list[Object] = []

    def plan(self, proof_annotation: str, discard_data: Consent, proofs_only: bool) -> None:
        scale_down = ScaleDown(self._cluster, self._nodes, discard_data)
        for plan in self._plans.values():
            planner = Planner(self._state, plan, proof_annotation)
            try:
                if not proofs_only:
                    (planner.plan_absent if plan.request.is_absent else planner.plan_present)(scale_down)
                elif not plan.request.is_absent and (kept := planner.plan_proof()) and not self._check_mode:
                    plan.notes.append(
                        f"{listing(kept)} is kept from the autoscaler, and billed, until its test passes."
                    )
            except GpuFleetError as error:
                plan.refusal, plan.notes, plan.leaving, plan.missing, plan.is_provable = str(error), [], [], 0, False

    def _open(self) -> dict[str, SetPlan]:
        return {name: plan for name, plan in self._plans.items() if not (plan.refusal or plan.failure)}

    def write(self) -> None:
        for name, plan in self._open().items():
            try:
                for write in plan.writes:
                    if write.description == autoscaling.START and write.diff in self._diffs:
                        continue
                    if self._cluster.takes_writes(self._check_mode):
                        write.do(self._cluster)
                    self._changes[name].append(write.description)
                    self._diffs.append(write.diff)
                for kind, item in plan.kept:
                    self._cluster.keep(kind, item, {"spec": {"replicas": plan.wanted}} if kind == MACHINE_SET else None)
            except GpuFleetError as error:
                plan.failure = f"Could not {write.description}. {error}"

    def _progress(self, plan: SetPlan) -> SetProgress:
        return SetProgress(plan, self._state.platform, self._machines, self._nodes)

    def _hold(self, name: str) -> None:
        """As soon as there is a node to prove the set on, since an idle one is what the autoscaler takes."""
        plan = self._plans[name]
        nodes = self._progress(plan).nodes_for_proof
        if not plan.holds_a_node or HOLD in self._changes[name] or any(map(autoscaling.is_safe_from_autoscaler, nodes)):
            return
        if nodes and not self._check_mode:
            self._cluster.patch(NODE, nodes[0], {"metadata": {"annotations": autoscaling.KEEP}})
        if nodes or (self._check_mode and self._waits):
            self._changes[name].append(HOLD)
            self._diffs.append(step_diff(f"{plan.object_name}: {HOLD}"))

    def _state_of(self, name: str) -> NodeState:
        self._hold(name)
        return self._progress(self._plans[name]).state()

    def settle(self, timeout: float) -> None:
        """Without a wait, it only reports what is known to have failed in a set that it has left as it was."""

        def judge(names: Sequence[str], machines: list[Object], nodes: list[Object]) -> dict[str, NodeState]:
            self._machines, self._nodes = machines, {name_of(node): node for node in nodes}
            return {name: self._state_of(name) for name in names}

        states = {name: self._state_of(name) for name in self._open()}
        outcomes = {n: state for n, state in states.items() if isinstance(state, Outcome) and not self._plans[n].writes}
        if self._waits and not self._check_mode and (names := [name for name in states if name not in outcomes]):
            watches = [Watch(MACHINE, NAMESPACE), Watch(NODE)]
            outcomes |= wait_for_nodes(self._cluster, "the MachineSets", names, watches, judge, timeout)
        for name, outcome in outcomes.items():
            if not outcome.ok:
                self._plans[name].failure = outcome.reason
            elif outcome.reason:
                self._plans[name].notes.append(outcome.reason)

    def _entry(self, name: str, plan: SetPlan) -> dict[str, Any]:
        gpus = plan.hardware.gpus if plan.hardware else Gpus()
        return {
            "name": name,
            "machine_set": plan.object_name,
            "state": "absent" if plan.request.is_absent else "present",
            "ok": not (plan.refusal or plan.failure),
            "refused": bool(plan.refusal),
            "reason": plan.refusal or plan.failure or " ".join(plan.notes),
            "nodes": [node for node in self._progress(plan).ready_nodes if node not in plan.leaving],
            "leaving": plan.leaving,
            "changes": self._changes[name],
            "vendor": gpus.vendor,
            "model": gpus.model,
            "gpu_count": gpus.count,
            "autoscaled": plan.is_autoscaled,
            "awaits_proof": plan.awaits_proof,
            "after_proof": [NOTE_PROOF] * plan.is_provable + [RELEASE] * plan.holds_a_node,
            **({"missing": plan.missing} if self._check_mode else {}),
        }

    def result(self) -> dict[str, Any]:
        return {
            "changed": bool(self._diffs),
            "sets": [self._entry(name, plan) for name, plan in self._plans.items()],
            "diff": self._diffs,
            "warnings": [f"{name}: {note}" for name, plan in self._plans.items() for note in plan.notes],
        }


def gpu_machine_set(
    cluster: Cluster, params: Mapping[str, Any], check_mode: bool, proof_annotation: str
) -> dict[str, Any]:
    """`proof_annotation` is the one that a Node has while its last smoke test has passed."""
    requests = read_requests(params["sets"], params["expect_taint"], params["prove"] and params["wait"])
    discard_data = Consent.parse_with_names(params["discard_data"], "discard_data")
    if not requests:
        return {"sets": []}
    operation = Operation(cluster, requests, check_mode, params["wait"])
    operation.plan(proof_annotation, discard_data, params["proofs_only"])
    try:
        operation.write()
        if not params["proofs_only"]:
            operation.settle(params["wait_timeout"])
    except GpuFleetError as error:
        error.result.update(operation.result())
        raise
    return operation.result()
