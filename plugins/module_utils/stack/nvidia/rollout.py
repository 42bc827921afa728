"""Rolls a planned driver out to working nodes: the pods that it ends, the checks before, and the wait after."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ...cluster.eviction import must_leave, pods_on
from ...consent import Consent, refuse_if_left_out
from ...errors import GpuFleetError
from ...gpu.dra import DraGpus
from ...gpu.pods import gpu_users_on
from ...kube.client import Cluster
from ...kube.kinds import NODE, Object
from ...kube.node_wait import Outcome
from ...kube.objects import controller_of, dig, full_name, name_of
from ...kube.pod_state import trouble_of
from .driver_specs import POD_KEYS, Driver
from .gpu_pods import (
    cordon,
    drain_obstacles,
    evict,
    eviction_refusals,
    is_cordoned_for,
    refuse_blocked,
    refuse_claimants,
    uncordon,
)
from .labels import UPGRADE_DONE, UPGRADE_FAILED, UPGRADE_QUEUED, UPGRADE_STATE, refuse_during_upgrade, takes_upgrades
from .max_unavailable import check_max_unavailable
from .nodes import DriverNode
from .policy import Plan
from .release import Release
from .upgrade_progress import has_image, wait_for_drivers

PURPOSE = "driver"


def _state(node: DriverNode) -> str:
    return node.labels.get(UPGRADE_STATE) or UPGRADE_DONE


def _versions(drivers: Mapping[str, Driver], release: Release) -> dict[str, str]:
    return {name: driver.version or release.default("DRIVER").get("version", "") for name, driver in drivers.items()}


def wanted_versions(plan: Plan, names: Collection[str]) -> dict[str, str]:
    return {name: version for name, version in _versions(plan.after, plan.chooser.release).items() if name in names}


class Rollout:
    """`installed` is the operator that meets the change. A new operator renders every driver pod anew, pinned or not.

    The operator replaces the drivers one node at a time. But when a node gets another DaemonSet, its driver pod is
    simply deleted, and the next one cannot unload a module that is in use. Those nodes are emptied here.
    """

    def __init__(
        self, cluster: Cluster, plan: Plan, params: Mapping[str, Any], installed: Release, new_operator: bool = False
    ) -> None:
        self._cluster, self._plan, self._params, self._installed = cluster, plan, params, installed
        self._consent = Consent.parse(params["restart_drivers"], "restart_drivers")
        self._force = Consent.parse(params["force_eviction"], "force_eviction")
        self._left_out = params["left_out_nodes"] or ()
        self._nodes = {node.name: node for node in plan.nodes if node.live}
        working = [name for name, node in self._nodes.items() if node.is_working]
        self.at_once = [name for name in working if self._loses_its_pod(name)]
        self.rolling = [
            name for name, node in self._nodes.items() if name in plan.after and node.live and takes_upgrades(node.live)
        ]
        self._changing = [name for name in self.rolling if new_operator or plan.changes_driver(name)]
        under_way = [name for name in self.rolling if _state(self._nodes[name]) != UPGRADE_DONE]
        is_wanted = plan.chooser.upgrade_to or set(self._changing) & {*working, *under_way}
        may_go_on = not self._consent.lacking(under_way) and not set(under_way) & set(self._left_out)
        resumed = under_way if is_wanted or may_go_on else []
        self.retried = [n for n in resumed if _state(self._nodes[n]) == UPGRADE_FAILED and n not in self._left_out]
        self.restarts = [name for name in working if name in (*self.at_once, *self._changing, *resumed)]
        self._marked = [
            name
            for name, node in self._nodes.items()
            if node.live and is_cordoned_for(node.live, PURPOSE) and name not in self._left_out
        ]
        self.gpu_pods: list[str] = []
        self.warnings: list[str] = []

    @property
    def resumes(self) -> bool:
        """Whether it writes to nodes that an earlier run has left unfinished."""
        return bool(self.retried or self._marked)

    def _loses_its_pod(self, name: str) -> bool:
        old, new = self._plan.before.get(name), self._plan.after.get(name)
        if old is None or (new and new.resource == old.resource):
            return old is None and new is not None
        return not (new and not old.resource and self._installed.rolls_each_class)

    def _upgrade_policy(self, name: str) -> Object:
        driver = self._plan.after.get(name)
        return driver.upgrade_policy(self._plan.policy.after, self._plan.chooser.release) if driver else {}

    def _is_manual(self, name: str) -> bool:
        return name not in self.at_once and not self._upgrade_policy(name).get("autoUpgrade")

    def _refuse_manual(self) -> None:
        """A new toleration or label may be written even if the running pods never get it."""

        def needs_new_pod(name: str) -> bool:
            sides = (self._plan.before[name], self._plan.after[name])
            old, new = (driver.pod_settings(self._plan.chooser.release) for driver in sides)
            is_another = sides[0].resource != sides[1].resource or self._plan.chooser.upgrade_to
            return bool(is_another) or any(old.get(key) != new.get(key) for key in {*old, *new} - {*POD_KEYS})

        if manual := [name for name in self.restarts if self._is_manual(name) and needs_new_pod(name)]:
            raise GpuFleetError(
                f"The operator would not replace the driver on {', '.join(manual)}: driver.upgradePolicy.autoUpgrade "
                "is off, or sandboxWorkloads is on. Change that with nvidia_operator_cluster_policy and site.yml."
            )

    def _check_max_unavailable(self) -> None:
        groups: dict[str, list[Object]] = {}
        for name, node in self._nodes.items():
            if node.live and node.driver_pods and (driver := self._plan.after.get(name)):
                group = driver.resource if self._plan.chooser.release.rolls_each_class else ""
                groups.setdefault(group, []).append(node.live)
        due = [n for n in (*self.restarts, *self._changing) if n not in self.at_once and not self._is_manual(n)]
        for nodes in groups.values():
            check_max_unavailable(nodes, self._upgrade_policy(name_of(nodes[0])), due, self._marked)

    def _leaving(self, name: str, dra: DraGpus) -> tuple[list[Object], Object]:
        """The pods that end, and the losses that the site's own upgrade policy accepts for them."""
        pods, policy = gpu_users_on(self._cluster, name, dra), self._upgrade_policy(name)
        if name in self.at_once:
            return pods, {}
        deletion, drain = policy.get("podDeletion") or {}, policy.get("drain") or {}
        # The operator drains a node only if it may not delete the GPU pods.
        if drain.get("enable") and any(drain_obstacles(pod, deletion) for pod in pods):
            drained = list(filter(must_leave, pods_on(self._cluster, name)))
            if not any(drain_obstacles(pod, drain) for pod in drained):
                return [*drained, *(pod for pod in pods if not must_leave(pod))], drain
        return pods, deletion

    def _refuse_unconsented(self, leaving: Mapping[str, Sequence[Object]]) -> None:
        # Running upgrade.yml counts as consent for a node without GPU pods.
        asked = [n for n in self.restarts if not self._plan.chooser.upgrade_to or n in self.at_once or leaving.get(n)]
        if lacking := self._consent.lacking(asked):
            pods = ", ".join(full_name(pod) for name in lacking for pod in leaving.get(name, ())) or "there"
            together = (
                f" {', '.join(self.at_once)} are cordoned and lose their GPUs all at once." if self.at_once else ""
            )
            raise GpuFleetError(
                f"This restarts the driver on {', '.join(lacking)}, which ends the GPU pods {pods}.{together} "
                "Consent with restart_drivers (in the role: nvidia_operator_restart_drivers).",
                restarts=self.restarts,
            )

    def refuse_during_upgrade(self) -> None:
        """A stuck upgrade does not prevent a change, since a change is how it is repaired."""
        nodes = self._nodes.values()
        is_stuck = self.retried or any(trouble_of(pod) for node in nodes for pod in node.driver_pods)
        if {*self.at_once, *self._changing} & set(self.restarts) and not is_stuck:
            refuse_during_upgrade(node.live for node in nodes if node.live)

    def check(self, role: str = "nvidia_operator") -> None:
        """Refuses what could not finish or lacks consent, and notes the pods that end."""
        refuse_if_left_out(self.restarts, self._left_out, "This restarts drivers.")
        self._refuse_manual()
        self._check_max_unavailable()
        dra = DraGpus.of(self._cluster)
        found = {name: self._leaving(name, dra) for name in self.restarts if not self._is_manual(name)}
        leaving = {name: pods for name, (pods, _allowed) in found.items()}
        by_operator = (pod for name, pods in leaving.items() if name not in self.at_once for pod in pods)
        refuse_claimants(self._cluster, by_operator, self._plan.chooser.release.version)
        if self._params["drain_check"]:
            refuse_blocked(self._cluster, leaving, bool(self.at_once))
        self._refuse_unconsented(leaving)
        if refusals := [
            refusal
            for name, (pods, allowed) in found.items()
            for refusal in eviction_refusals(pods, self._force.covers(name), role, allowed)
        ]:
            raise GpuFleetError("\n".join(refusals))
        moving = [
            full_name(p)
            for pods, allowed in found.values()
            for p in pods
            if controller_of(p) and drain_obstacles(p, allowed)
        ]
        if moving and (unforced := self._force.lacking(found.keys() - {*self.at_once})):
            self.warnings.append(
                f"A successor of {', '.join(moving)} may start on {', '.join(unforced)}. Its emptyDir would then stop "
                "the change there, since force_eviction does not hold for that node."
            )
        self.gpu_pods = [full_name(pod) for pods in leaving.values() for pod in pods]

    def outgoing_pods(self) -> set[str]:
        """The uids of driver pods that will be replaced with the same image, which therefore shows no progress."""
        old, new = (_versions(drivers, self._plan.chooser.release) for drivers in (self._plan.before, self._plan.after))
        same = [name for name in new if old.get(name) == new[name]]
        nodes = (self._nodes[name] for name in {*self.at_once, *(name for name in self._changing if name in same)})
        return {pod["metadata"]["uid"] for node in nodes for pod in node.driver_pods}

    def unfinished(self) -> list[str]:
        """The nodes that restart, and those that an earlier change has not reached yet."""
        wanted = wanted_versions(self._plan, self.rolling)

        def is_behind(node: DriverNode) -> bool:
            is_outdated = node.driver_pods and not has_image(node.driver_pods, wanted[node.name])
            return bool(is_outdated) or _state(node) != UPGRADE_DONE

        behind = [name for name in self.rolling if name not in self._left_out and is_behind(self._nodes[name])]
        automatic = [name for name in (*self.restarts, *behind) if not self._is_manual(name)]
        return [name for name in self._nodes if name in self._plan.after and name in (*automatic, *self._marked)]

    def _forced(self) -> list[str]:
        return [name for name in self.restarts if self._force.covers(name)]

    @contextmanager
    def nodes_emptied(self) -> Iterator[None]:
        """Cordons the nodes whose driver pod goes at once, and evicts their GPU pods."""
        try:
            cordon(self._cluster, self.at_once, PURPOSE)
            if stuck := evict(self._cluster, self.at_once, self._forced(), self._params["wait_timeout"]):
                raise GpuFleetError(" ".join(["No driver was changed.", *stuck.values()]))
            yield
        finally:
            uncordon(self._cluster, {*self.at_once, *self._marked}, PURPOSE)

    def _requeue(self, names: Collection[str]) -> None:
        """The operator never tries a failed node again by itself."""

        def patch(node: Object) -> Object:
            has_failed = dig(node, "metadata", "labels", UPGRADE_STATE) == UPGRADE_FAILED
            return {"metadata": {"labels": {UPGRADE_STATE: UPGRADE_QUEUED}}} if has_failed else {}

        for name in names:
            self._cluster.update(NODE, name, None, patch)

    def wait(self, wanted: Mapping[str, str], outgoing: Collection[str]) -> dict[str, Outcome]:
        """The nodes that we have cordoned come first: they count as unavailable, which holds up the others."""
        self._requeue(self.retried)
        held = {*self.at_once, *self._marked}
        outcomes = self._wait_for({name: wanted[name] for name in wanted if name in held}, outgoing)
        uncordon(self._cluster, held, PURPOSE)
        outcomes |= self._wait_for({name: wanted[name] for name in wanted if name not in held}, outgoing)
        return {name: outcomes[name] for name in wanted}

    def _wait_for(self, wanted: Mapping[str, str], outgoing: Collection[str]) -> dict[str, Outcome]:
        """`podDeletion` applies to all nodes alike, so pods that it skips are evicted here, node by node."""
        timeout, forced = self._params["wait_timeout"], self._forced()
        while wanted:
            outcomes = wait_for_drivers(self._cluster, wanted, self._plan.namespace, timeout * len(wanted), outgoing)
            stalled = [name for name in forced if name in wanted and not outcomes[name].ok and self._is_stalled(name)]
            if not stalled:
                return outcomes
            if stuck := evict(self._cluster, stalled, forced, timeout):
                return outcomes | {name: Outcome(False, reason) for name, reason in stuck.items()}
            self._requeue(stalled)
            forced = [name for name in forced if name not in stalled]
        return {}

    def finish(self, **result: Any) -> list[str]:
        """Waits for the unfinished nodes. Fails, with `result`, for those that it restarted, and warns of the rest."""
        outcomes = self.wait(wanted_versions(self._plan, self.unfinished()), self.outgoing_pods())
        failures = {name: f"{name}: {outcome.reason}" for name, outcome in outcomes.items() if not outcome.ok}
        if failures.keys() & {*self.restarts, *self.retried}:
            raise GpuFleetError("\n".join(["The new driver has not reached every node.", *failures.values()]), **result)
        return list(failures.values())

    def _is_stalled(self, name: str) -> bool:
        state = dig(self._cluster.get(NODE, name), "metadata", "labels", UPGRADE_STATE)
        return state == UPGRADE_FAILED and bool(gpu_users_on(self._cluster, name, DraGpus.of(self._cluster)))
