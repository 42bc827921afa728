"""What one set needs: the writes in their order, and what to wait for afterwards."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Callable

from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.custom_resources import RENDER_AGAIN
from ...kube.diffs import creation_diff, deletion_diff, object_diff
from ...kube.kinds import NODE, Kind, Object
from ...kube.merging import merge, merge_patch
from ...kube.objects import MANAGED_BY, annotations_of, dig, is_ours, is_terminating, labels_of, name_of
from ...kube.ownership import gitops_owner, is_rendered
from ...wording import listing
from ..owners import MACHINE
from . import autoscaling
from .instance_types import Hardware
from .machine_api import (
    CLUSTER_AUTOSCALER,
    MACHINE_AUTOSCALER,
    MACHINE_SET,
    NAME_LABEL,
    NAMESPACE,
    autoscalers_of,
    cloud_error,
    machines_of,
    node_name_of,
    oc,
    provider_spec,
    range_of,
    replicas_of,
)
from .request import SetRequest
from .scale_down import DELETE_FIRST, OUR_MARK, ScaleDown, describe, goes_first
from .state import MachineApiState, without_nulls
from .template import Workers, with_expected_taint

# On a set: the hardware on which a node of it has passed the smoke test.
PROVED = "gpufleet.openshift/proved"
# A Machine's name is its set's and six more characters, and it is a host name on Azure and GCP.
MAX_NAME_LENGTH = 57
HOLD = "keep one node from the autoscaler until its smoke test has passed"
RELEASE = "let the autoscaler have the node"
NOTE_PROOF = "note that a node has passed the smoke test"


@dataclass(frozen=True)
class Write:
    description: str
    diff: Object
    do: Callable[[Cluster], object]


def _creating(kind: Kind, item: Object, description: str) -> Write:
    return Write(description, creation_diff(kind, item), lambda cluster: cluster.create(kind, item))


def _deleting(kind: Kind, item: Object, description: str) -> Write:
    return Write(description, deletion_diff(kind, item), lambda cluster: cluster.delete(kind, item))


def _editing(kind: Kind, item: Object, edit: Callable[[Object], Object], description: str) -> Write:
    """`edit` is applied anew to what is there at the time of the write."""
    name, namespace, after = name_of(item), item["metadata"].get("namespace"), edit(item)
    diff = object_diff(kind, item, merge_patch(after, item), merge_patch(item, after))

    def patch_for(live: Object) -> Object:
        return dict(merge_patch(live, edit(live)))

    def write(cluster: Cluster) -> None:
        cluster.update(kind, name, namespace, lambda live: patch_for(without_nulls(live)))

    return Write(description, diff, write)


def _annotating(kind: Kind, item: Object, annotations: Object, description: str) -> Write:
    return _editing(kind, item, lambda live: merge(live, {"metadata": {"annotations": annotations}}), description)


def _with_replicas(machine_set: Object, replicas: int) -> Object:
    return {**machine_set, "spec": {**machine_set["spec"], "replicas": replicas}}


@dataclass
class SetPlan:
    request: SetRequest
    object_name: str
    hardware: Hardware | None = None
    writes: list[Write] = field(default_factory=list)
    # Its objects that exist, whether or not they change.
    kept: list[tuple[Kind, Object]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Why nothing is written, and why what was written has not worked.
    refusal: str = ""
    failure: str = ""
    # The number of Ready nodes to wait for. Unless the autoscaler sizes the set, it is to have no other Machine.
    wanted: int = 0
    is_autoscaled: bool = False
    awaits_proof: bool = False
    # Whether it has, or is about to get, a Machine of the hardware that awaits proof.
    is_provable: bool = False
    leaving: list[str] = field(default_factory=list)  # Nodes
    missing: int = 0

    @property
    def holds_a_node(self) -> bool:
        return self.is_provable and self.is_autoscaled and self.request.proves


def object_name_of(name: str, state: MachineApiState) -> str:
    """A set that exists may also be named in full."""
    prefix = f"{state.cluster_id}-gpu-"
    return (
        name if name.startswith(prefix) or (name in state.sets and prefix + name not in state.sets) else prefix + name
    )


class Planner:
    """Plans one set. A refusal is a GpuFleetError, and leaves the set as it is."""

    def __init__(self, state: MachineApiState, plan: SetPlan, proof_annotation: str) -> None:
        self._state, self._plan, self._proof_annotation = state, plan, proof_annotation
        self._request, self._object_name, self._platform = plan.request, plan.object_name, state.platform
        self._name = plan.object_name.removeprefix(f"{state.cluster_id}-gpu-")
        self._title, self._live = f"MachineSet {plan.object_name}", state.sets.get(plan.object_name)
        self._machines = [m for m in machines_of(plan.object_name, state.machines) if not is_terminating(m)]
        self._autoscalers = autoscalers_of(plan.object_name, state.autoscalers or ())
        self._workers = Workers(state.platform, list(state.sets.values()))

    def _owner(self) -> str | None:
        """Who decides about the set, if we do not."""
        if not self._live:
            return None
        authorities = {dig(self._live, part, "authoritativeAPI") for part in ("spec", "status")}
        if authorities - {None, "", "MachineAPI"}:
            return "Cluster API"
        is_mine = is_ours(self._live) and labels_of(self._live).get(NAME_LABEL) == self._name
        return gitops_owner(self._live) or (None if is_mine else "someone else")

    def _size_range(self) -> tuple[int, int] | None:
        is_kept = self._request.replicas is None and self._autoscalers
        return self._request.size_range or (range_of(self._autoscalers[0]) if is_kept else None)

    def _fixed_size(self) -> int:
        given = self._request.replicas
        return given if given is not None else replicas_of(self._live) if self._live else 1

    def _current(self) -> list[Object]:
        return [m for m in self._machines if self._platform.hardware(provider_spec(m)) == self._plan.hardware]

    def _nodes_of(self, machines: Sequence[Object]) -> list[Object]:
        return [self._state.nodes[name] for name in map(node_name_of, machines) if name in self._state.nodes]

    def plan_proof(self) -> list[str]:
        """Notes a passed test on the set, and lets go of the node that was kept for it. Returns those still kept."""
        plan, size_range = self._plan, self._size_range()
        plan.hardware, plan.is_autoscaled = self._platform.requested(self._request), size_range is not None
        if not self._owner():
            self._note_proof()
        still_needed = self._nodes_of(self._current()) if plan.awaits_proof and plan.is_autoscaled else []
        for node in filter(autoscaling.is_held, self._nodes_of(self._machines)):
            if node not in still_needed:
                plan.writes.append(_annotating(NODE, node, dict.fromkeys(autoscaling.KEEP), RELEASE))
        return [name_of(node) for node in still_needed if autoscaling.is_held(node)]

    def _note_proof(self) -> None:
        plan = self._plan
        is_proved = bool(self._live and annotations_of(self._live).get(PROVED) == str(plan.hardware))
        has_passed = any(self._proof_annotation in annotations_of(node) for node in self._nodes_of(self._current()))
        if self._live and has_passed and not is_proved:
            plan.writes.append(_annotating(MACHINE_SET, self._live, {PROVED: str(plan.hardware)}, NOTE_PROOF))
        plan.awaits_proof = not (is_proved or has_passed) and (plan.is_autoscaled or self._fixed_size() > 0)

    def plan_present(self, scale_down: ScaleDown) -> None:
        self.plan_proof()
        plan, size_range = self._plan, self._size_range()
        plan.wanted = size_range[0] if size_range else self._fixed_size()
        if self._live and is_terminating(self._live):
            raise GpuFleetError(f"{self._title} is being deleted. Run this again when it is gone.")
        if owner := self._owner():
            self._observe(owner)
            return
        plan.kept = [(MACHINE_SET, self._live)] if self._live else []
        if size_range:
            plan.kept += [(MACHINE_AUTOSCALER, item) for item in self._autoscalers]
            plan.kept += [(CLUSTER_AUTOSCALER, item) for item in filter(None, [self._state.cluster_autoscaler])]
            self._plan_range(size_range, scale_down)
        else:
            self._stop_autoscaling()
            going = self._mark_for_deletion(scale_down, max(0, len(self._machines) - plan.wanted))
            self._plan_machines([machine for machine in self._machines if machine not in going], plan.wanted)

    def _plan_range(self, size_range: tuple[int, int], scale_down: ScaleDown) -> None:
        """The autoscaler does not rise to its minimum by itself, and a proof needs a Machine of today's hardware."""
        plan, (least, most) = self._plan, size_range
        is_asked_for = self._request.size_range is not None
        needs_cluster_autoscaler = is_asked_for and autoscaling.check(self._state, self._object_name, size_range)
        self._mark_for_deletion(scale_down, 0)
        started = [machine for machine in self._machines if not self._is_stillborn(machine)]
        if plan.awaits_proof and self._request.proves:
            is_there = any(machine in started for machine in self._current())
            least = max(least, 1 if is_there else min(len(started) + 1, most))
        replicas = self._plan_machines(self._machines, least)
        plan.wanted = max(plan.wanted, int(plan.holds_a_node))
        self._write_autoscalers(size_range, needs_cluster_autoscaler)
        plan.notes += autoscaling.remarks(self._state, plan.hardware, size_range, replicas)

    def _plan_machines(self, staying: Sequence[Object], least: int) -> int:
        """Returns the set's replicas. A Machine that the cloud refused counts as one, and so has to be replaced."""
        plan, replicas = self._plan, self._write_set(least)
        started = [machine for machine in staying if not self._is_stillborn(machine)]
        plan.missing = max(0, least - sum(bool(node_name_of(machine)) for machine in staying))
        plan.is_provable = plan.awaits_proof and (len(started) < least or any(m in started for m in self._current()))
        for machine in filter(self._is_stillborn, staying) if len(started) < least else ():
            plan.writes.append(_deleting(MACHINE, machine, f"replace {describe(machine)}, which never started"))
            plan.notes.append(f"Machine {name_of(machine)} never started: {cloud_error(machine)}.")
        return replicas

    def plan_absent(self, scale_down: ScaleDown) -> None:
        if owner := self._owner():
            raise GpuFleetError(f"{self._title} belongs to {owner}, so it is left alone. Have its owner delete it.")
        self._stop_autoscaling()
        if self._live and not is_terminating(self._live):
            going = self._choose(scale_down, len(self._machines))
            machines = f", with {listing(list(map(describe, going)))}" if going else ""
            self._plan.writes.append(_deleting(MACHINE_SET, self._live, f"delete {self._title}{machines}"))

    def _observe(self, owner: str) -> None:
        """Another's set is fine if it is as asked for."""
        assert self._live and self._plan.hardware
        spec, hardware, request = provider_spec(self._live), self._plan.hardware, self._request
        settings = self._platform.hardware_settings(spec, hardware)
        settings |= self._workers.zone_settings(spec, hardware, request.zone)
        wanted = merge(self._live, {"spec": {"template": {"spec": {"providerSpec": {"value": settings}}}}})
        patch = merge_patch(self._live, wanted if self._size_range() else _with_replicas(wanted, self._fixed_size()))
        lacking = [f"merge this into its source: {json.dumps(patch)}"] if patch else []
        if request.size_range and request.size_range not in map(range_of, self._autoscalers):
            lacking.append("give it a MachineAutoscaler from {} to {}".format(*request.size_range))
        said = f"{self._title} belongs to {owner}, so it is only observed."
        if lacking and is_rendered(MACHINE_SET, self._live):
            raise GpuFleetError(f"{said} It is not as gpu_machine_sets says. {RENDER_AGAIN}")
        if lacking:
            raise GpuFleetError(f"{said} Either give your set another name, or {' and '.join(lacking)}")
        least = self._plan.wanted
        # The manifest of an autoscaled set has no replicas, and the autoscaler does not rise to its minimum by itself.
        if is_rendered(MACHINE_SET, self._live) and replicas_of(self._live) < least:
            text = f"raise {self._title} to {least} replicas"
            self._plan.writes.append(
                _editing(
                    MACHINE_SET, self._live, lambda live: _with_replicas(live, max(least, replicas_of(live))), text
                )
            )
        self._plan.notes.append(said)

    def _write_set(self, replicas: int) -> int:
        """Returns the replicas that it then has. Those that the autoscaler chose are only ever raised."""
        plan, hardware, zone = self._plan, self._plan.hardware, self._request.zone
        assert hardware

        def finished(item: Object) -> Object:
            size = max(replicas, replicas_of(item)) if plan.is_autoscaled else replicas
            return _with_replicas(with_expected_taint(item, hardware, self._request.expects_taint), size)

        def edit(live: Object) -> Object:
            return finished(self._workers.updated(live, self._name, hardware, zone))

        if self._live:
            wanted = edit(self._live)
            if wanted != self._live:
                plan.writes.append(_editing(MACHINE_SET, self._live, edit, self._update_text(self._live, wanted)))
        elif len(self._object_name) > MAX_NAME_LENGTH:
            excess = len(self._object_name) - MAX_NAME_LENGTH
            raise GpuFleetError(f"The name of {self._title} is too long for its Machines. Shorten it by {excess}.")
        else:
            derived, source = self._workers.derive(self._object_name, self._name, hardware, zone)
            wanted = finished(derived)
            text = f"create {self._title} from {source}: {replicas} of {self._placed(wanted)}"
            plan.writes.append(_creating(MACHINE_SET, wanted, text))
        self._remark_on(wanted)
        return replicas_of(wanted)

    def _placed(self, item: Object) -> str:
        spec = provider_spec(item)
        zone = self._platform.zone_label(spec)
        return f"{self._platform.hardware(spec)}{zone and f' in {zone}'}"

    def _update_text(self, live: Object, wanted: Object) -> str:
        pairs = [(self._placed(live), self._placed(wanted), ""), (replicas_of(live), replicas_of(wanted), " replicas")]
        changes = [f"from {before} to {after}{unit}" for before, after, unit in pairs if before != after]
        return f"change {self._title} {' and '.join(changes)}" if changes else f"update the settings of {self._title}"

    def _remark_on(self, wanted: Object) -> None:
        plan, notes = self._plan, self._plan.notes
        old = [
            machine
            for machine in self._machines
            if self._placed(machine) != self._placed(wanted)
            and not self._is_stillborn(machine)
            and node_name_of(machine) not in plan.leaving
        ]
        if old:
            notes.append(
                f"Existing Machines keep {listing(sorted(set(map(self._placed, old))))}: "
                f"{listing(list(map(name_of, old)))}. Only new ones get {self._placed(wanted)}. "
                f"To replace one, run {oc('delete', MACHINE, name_of(old[0]))}."
            )
        if self._platform.has_secure_boot(provider_spec(wanted)):
            notes.append("Its Machines have Secure Boot, as the workers do, so they load only a signed GPU driver.")

    def _is_stillborn(self, machine: Object) -> bool:
        return bool(cloud_error(machine)) and not node_name_of(machine)

    def _choose(self, scale_down: ScaleDown, count: int) -> list[Object]:
        if not count:
            return []
        outdated = [machine for machine in self._machines if machine not in self._current()]
        going, costs = scale_down.choose(self._machines, count, outdated)
        self._plan.notes += costs
        self._plan.leaving = list(filter(None, map(node_name_of, going)))
        return going

    def _mark_for_deletion(self, scale_down: ScaleDown, count: int) -> list[Object]:
        """An interrupted run may have marked others, and they would tie with these."""
        if self._live and count and replicas_of(self._live) == self._plan.wanted:
            return []
        going, writes = self._choose(scale_down, count), self._plan.writes
        for machine in self._machines:
            if machine in going and not goes_first(machine):
                writes.append(_annotating(MACHINE, machine, {DELETE_FIRST: OUR_MARK}, f"remove {describe(machine)}"))
            elif machine not in going and annotations_of(machine).get(DELETE_FIRST) == OUR_MARK:
                writes.append(_annotating(MACHINE, machine, {DELETE_FIRST: None}, f"keep {describe(machine)}"))
        return going

    def _stop_autoscaling(self) -> None:
        for item in self._autoscalers:
            autoscaling.refuse_if_foreign(
                item, "Have it deleted first, or give its range as min_replicas and max_replicas"
            )
            if not is_terminating(item):
                self._plan.writes.append(
                    _deleting(MACHINE_AUTOSCALER, item, f"delete MachineAutoscaler {name_of(item)}")
                )

    def _write_autoscalers(self, size_range: tuple[int, int], needs_cluster_autoscaler: bool) -> None:
        writes, text = self._plan.writes, "let the autoscaler keep {} to {} nodes".format(*size_range)
        limits = {"minReplicas": size_range[0], "maxReplicas": size_range[1]}
        if not self._autoscalers:
            target = {"apiVersion": MACHINE_SET.api_version, "kind": MACHINE_SET.name, "name": self._object_name}
            spec = {**limits, "scaleTargetRef": target}
            item = MACHINE_AUTOSCALER.new(self._object_name, NAMESPACE, metadata={"labels": MANAGED_BY}, spec=spec)
            writes.append(_creating(MACHINE_AUTOSCALER, item, text))
        elif range_of(self._autoscalers[0]) != size_range:
            writes.append(
                _editing(MACHINE_AUTOSCALER, self._autoscalers[0], lambda live: merge(live, {"spec": limits}), text)
            )
        if needs_cluster_autoscaler:
            item = autoscaling.cluster_autoscaler()
            diff = creation_diff(CLUSTER_AUTOSCALER, item)
            writes.append(
                Write(autoscaling.START, diff, lambda cluster: cluster.create_if_absent(CLUSTER_AUTOSCALER, item))
            )
