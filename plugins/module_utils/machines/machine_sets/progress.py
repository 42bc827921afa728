"""How far a set has come: from its Machines to their Nodes, or to their end."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping, Sequence

from ...kube.kinds import Object
from ...kube.node_wait import NodeState, Outcome, Waiting
from ...kube.objects import dig, is_ready, is_terminating, name_of, timestamp
from ...wording import listing
from ..owners import MACHINE
from .machine_api import (
    MACHINE_SET,
    cloud_error,
    lifecycle_hooks,
    machines_of,
    node_name_of,
    oc,
    phase_of,
    provider_spec,
)
from .plan import SetPlan
from .platforms import Platform

# Longer than a metal instance takes to reboot.
DOWN_FOR_GOOD_SECONDS = 1200


def _down_since(node: Object) -> str:
    """Empty unless it has not been Ready for so long that a wait is in vain."""
    conditions = dig(node, "status", "conditions", default=())
    changed = next((own.get("lastTransitionTime") for own in conditions if own.get("type") == "Ready"), None)
    if is_ready(node) or not changed:
        return ""
    since = str(max(changed, dig(node, "metadata", "creationTimestamp", default="")))
    return since if since < timestamp(time.time() - DOWN_FOR_GOOD_SECONDS) else ""


class SetProgress:
    def __init__(self, plan: SetPlan, platform: Platform, machines: Sequence[Object], nodes: Mapping[str, Object]):
        self._plan, self._nodes = plan, nodes
        own = machines_of(plan.object_name, machines)
        self._leaving = [machine for machine in own if is_terminating(machine) or plan.request.is_absent]
        self._members = [machine for machine in own if machine not in self._leaving]
        self._current = [m for m in self._members if platform.hardware(provider_spec(m)) == plan.hardware]

    def _is_up(self, machine: Object) -> bool:
        return is_ready(self._nodes.get(node_name_of(machine), {})) and not cloud_error(machine)

    @property
    def ready_nodes(self) -> list[str]:
        return sorted(node_name_of(machine) for machine in self._members if self._is_up(machine))

    @property
    def nodes_for_proof(self) -> list[Object]:
        """The Ready ones first."""
        names = map(node_name_of, sorted(self._current, key=lambda machine: not self._is_up(machine)))
        return [self._nodes[name] for name in names if name in self._nodes]

    @property
    def failure(self) -> str:
        """The cloud's own words on the Machines that it refused or lost."""
        if not (failed := [machine for machine in self._members if cloud_error(machine)]):
            return ""
        first = failed[0]
        alike = listing([name_of(machine) for machine in failed if phase_of(machine) == phase_of(first)])
        if node_name_of(first):
            advice = f"Its instance is lost. Replace it with {oc('delete', MACHINE, name_of(first))}."
        elif phase_of(first) == "Failed":
            advice = "Raise the quota, or correct the type or the zone. The next run replaces the Machine."
        else:
            advice = "The Machine API keeps trying. Run this again later, or with another zone or type."
        return f"Machine {alike} is {phase_of(first)}: {cloud_error(first)}. {advice}"

    def state(self) -> NodeState:
        plan, ready = self._plan, len(self.ready_nodes)
        if plan.is_autoscaled:
            # Machines that the autoscaler adds and removes meanwhile are its own business.
            if ready >= plan.wanted and (not plan.holds_a_node or any(map(self._is_up, self._current))):
                return Outcome(True, self.failure)
        elif ready == plan.wanted == len(self._members) and not self._leaving:
            return Outcome(True, "")
        if self.failure and (plan.is_autoscaled or len(self._members) <= plan.wanted):
            return Outcome(False, self.failure)
        has_its_size = len(self._members) >= plan.wanted if plan.is_autoscaled else len(self._members) == plan.wanted
        if has_its_size and not self._leaving and (reason := self._outage()):
            return Outcome(False, reason)
        return self._waiting(ready)

    def _outage(self) -> str:
        """Why to stop waiting, if each Machine that is not up has a Node that has long been down."""
        down = [machine for machine in self._members if not self._is_up(machine)]
        times = [_down_since(self._nodes.get(node_name_of(machine), {})) for machine in down]
        if not down or not all(times):
            return ""
        names = list(map(node_name_of, down))
        return (
            f"Node {listing(names)} has not been Ready since {max(times)}. See `oc describe node {names[0]}`, "
            f"or replace it with {oc('delete', MACHINE, name_of(down[0]))}."
        )

    def _stage(self, machine: Object) -> str:
        if machine in self._leaving:
            return "Deleting"
        return "with a Node that is not Ready" if node_name_of(machine) else phase_of(machine)

    def _waiting(self, ready: int) -> Waiting:
        slow = [machine for machine in self._members if not self._is_up(machine)] + self._leaving
        stages = [f"{count} {stage}" for stage, count in Counter(map(self._stage, slow)).items()]
        seen = ", ".join([f"{ready} of {self._plan.wanted} nodes Ready", *stages])
        if not slow:
            return Waiting(seen, f"See {oc('describe', MACHINE_SET, self._plan.object_name)}.")
        if slow[0] in self._leaving:
            hint = (
                f"It waits for the {listing(hooks)}. "
                if (hooks := lifecycle_hooks(slow[0]))
                else "Its drain may be blocked. "
            )
        else:
            hint = "Its instance runs: look for a pending request with `oc get csr`. " * (
                phase_of(slow[0]) == "Provisioned"
            )
        return Waiting(seen, f"{hint}See {oc('describe', MACHINE, name_of(slow[0]))}.")
