"""Shares each node's GPUs as asked, waits until it offers what should result, and undoes what fails."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ...addresses import host_name
from ...consent import Consent
from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...gpu.dra import DraGpus
from ...gpu.node_labels import WHOLE_GPU
from ...gpu.node_reader import read_gpu_node
from ...gpu.pods import gpu_users_on
from ...kube.client import Cluster
from ...kube.custom_resources import Change, apply_changes
from ...kube.kinds import NODE, Object
from ...kube.node_wait import NodeState, Outcome, Waiting, judging_nodes, node_results, wait_for_nodes
from ...kube.objects import full_name, labels_of, name_of
from ...kube.waiter import Watch
from ..dra import NvidiaSetup
from ..nvidia.gpu_pods import cordon, evict, is_cordoned_for, uncordon
from ..nvidia.mig_manager import MIG_LABEL, MIG_STATE, left_paused, resume_operands
from .later_sharing import LaterSharing, Updates, pin_labels
from .plan import MIG_OFF, PLUGIN_LABEL, Goal, SharingPlanner
from .rules import Sharing

PURPOSE = "mig"
IN_PROGRESS = ("pending", "rebooting")
# Undoing a change restarts the operands, which takes time even if wait_timeout is short.
MIN_UNDO_SECONDS = 120
RESET_ADVICE = (
    "In a VM this card may change its MIG mode only by a reboot. To allow that, add WITH_REBOOT=true to "
    "migManager.env in nvidia_operator_cluster_policy."
)


def sharing_state(node: Object, sharing: Sharing, resources: dict[str, int]) -> NodeState:
    """The MIG manager says `success` before the device plugin has started again, so that alone proves nothing."""
    labels, gpus = labels_of(node), read_gpu_node(node)
    if labels.get(MIG_STATE) in IN_PROGRESS:
        return Waiting(f"the MIG manager is {labels[MIG_STATE]}", "Read nvidia-mig-manager's log.")
    if labels.get(MIG_STATE) == "failed":
        return Outcome(False, f"The MIG manager could not apply {sharing.mig_config}. Read nvidia-mig-manager's log.")
    product = labels.get("nvidia.com/gpu.product", "")
    if sharing.mode == "mig":
        if WHOLE_GPU in resources:
            in_labels = product.endswith(f"-MIG-{sharing.profile}")
        else:
            in_labels = all(f"{name}.count" in labels for name in resources)
        settled = in_labels and labels.get(MIG_STATE) == "success"
    else:
        strategy = labels.get("nvidia.com/gpu.sharing-strategy", sharing.mode)
        replicas = labels.get("nvidia.com/gpu.replicas", "1")
        settled = (strategy, replicas) == (sharing.mode, str(sharing.replicas)) and "-MIG-" not in product
    if gpus.allocatable == resources and settled:
        return Outcome(True, f"it offers {resources}", gpus.summary())
    seen = f"it offers {gpus.allocatable or 'nothing'}, and should offer {resources}"
    advice = "Read the logs of its nvidia-mig-manager and nvidia-device-plugin pods."
    return Waiting(seen if gpus.allocatable != resources else "its labels have not followed yet", advice)


def _label(cluster: Cluster, node: str, key: str) -> str | None:
    return labels_of(cluster.get(NODE, node) or NODE.new(node)).get(key)


def _set_labels(cluster: Cluster, name: str, labels: Mapping[str, str | None]) -> None:
    """The MIG manager acts only when its label changes, and its previous state label stays until then."""

    def write(values: Mapping[str, str | None]) -> None:
        cluster.update(NODE, name, None, lambda _node: {"metadata": {"labels": dict(values)}})

    if MIG_LABEL in labels and _label(cluster, name, MIG_LABEL) == labels[MIG_LABEL]:
        write({MIG_LABEL: None})
    write({**labels, MIG_STATE: None} if MIG_LABEL in labels else labels)


def _await(cluster: Cluster, goals: Mapping[str, Goal], timeout: float) -> dict[str, Outcome]:
    def state_of(node: Object) -> NodeState:
        goal = goals[name_of(node)]
        if goal.partitions and MIG_STATE not in labels_of(node):
            return Waiting("the MIG manager has not begun", "See whether a pod of nvidia-mig-manager runs on it.")
        return sharing_state(node, goal.sharing, goal.resources or {})

    return wait_for_nodes(cluster, "the shared GPUs", list(goals), [Watch(NODE)], judging_nodes(state_of), timeout)


class _Changer:
    """Changes the nodes that exist. `before` is each Node as the plan saw it."""

    def __init__(self, cluster: Cluster, goals: Mapping[str, Goal], params: Mapping[str, Any]) -> None:
        self._cluster, self._goals, self._timeout = cluster, goals, params["wait_timeout"]
        self._force = Consent.parse(params["force_eviction"], "force_eviction")
        self._before = {name: goal.labels.item for name, goal in goals.items() if goal.labels}
        self.changing = [name for name, g in goals.items() if g.labels and (g.labels.is_needed or g.partitions)]
        self.marked = [name for name, node in self._before.items() if is_cordoned_for(node, PURPOSE)]
        self.paused = [name for name, node in self._before.items() if left_paused(node)]
        self.written: list[str] = []

    def _relabel(self, updates: Updates) -> None:
        self.written += pin_labels(self._cluster, updates)
        for name, labels in updates.items():
            _set_labels(self._cluster, name, labels)

    def _former_labels(self, name: str) -> dict[str, str | None]:
        old = labels_of(self._before[name])
        layout = {MIG_LABEL: old.get(MIG_LABEL, MIG_OFF)} if self._goals[name].partitions else {}
        return {PLUGIN_LABEL: old.get(PLUGIN_LABEL), **layout}

    def _users(self, name: str) -> set[str]:
        return {pod["metadata"]["uid"] for pod in gpu_users_on(self._cluster, name, DraGpus.of(self._cluster))}

    def _mig_state(self, name: str) -> str | None:
        return _label(self._cluster, name, MIG_STATE)

    def _kept_because(self, name: str, old_users: set[str]) -> str:
        """Why the change cannot safely be undone. Empty if it can."""
        if self._mig_state(name) in IN_PROGRESS:
            return "The MIG manager is still at work, so the node stays cordoned until the next run."
        if labels_of(self._before[name]).get(MIG_STATE) == "failed":
            return "Its layout had failed before too, so there is none to go back to."
        return "New pods use its GPUs already, so the change stays." if self._users(name) - old_users else ""

    def _undo(self, names: list[str]) -> dict[str, Outcome]:
        # If no MIG manager has reported on the change, there is none to wait for.
        managed = [name for name in names if self._goals[name].partitions and self._mig_state(name)]
        self._relabel({name: self._former_labels(name) for name in names})

        def state_of(node: Object) -> NodeState:
            name, offered = name_of(node), read_gpu_node(node).allocatable
            state = labels_of(node).get(MIG_STATE) if name in managed else "success"
            if state == "failed":
                return Outcome(False, "Its former layout has failed too.")
            if state == "success" and read_gpu_node(self._before[name]).allocatable in (offered, {}):
                return Outcome(True, f"The change is undone, and it offers {offered or 'nothing'}.")
            return Waiting(f"it offers {offered or 'nothing'}")

        timeout, judge = max(self._timeout, MIN_UNDO_SECONDS), judging_nodes(state_of)
        return (
            wait_for_nodes(self._cluster, "its former sharing", names, [Watch(NODE)], judge, timeout) if names else {}
        )

    def _after_failures(self, failed: Mapping[str, Outcome], users: Mapping[str, set[str]]) -> dict[str, Outcome]:
        kept = {name: self._kept_because(name, users[name]) for name in failed}
        # The manager restarts nothing for a layout that is still in place, and going back may fail too.
        resume_operands(self._cluster, failed)
        undone = self._undo([name for name, reason in kept.items() if not reason])
        resume_operands(self._cluster, undone)
        outcomes = {}
        for name, outcome in failed.items():
            advice = RESET_ADVICE if self._goals[name].needs_reset and not self._goals[name].reboots else ""
            outcomes[name] = Outcome(False, f"{outcome.reason} {kept[name] or undone[name].reason} {advice}".strip())
        return outcomes

    def run(self) -> dict[str, Outcome]:
        cluster, goals = self._cluster, self._goals
        emptied = [name for name in self.changing if goals[name].partitions]
        try:
            cordon(cluster, emptied, PURPOSE)
            forced = [name for name in emptied if self._force.covers(name)]
            stuck = evict(cluster, emptied, forced, self._timeout, [name for name in emptied if goals[name].reboots])
            resume_operands(cluster, self.paused)
            users = {name: self._users(name) for name in self.changing if name not in stuck}
            self._relabel({name: own.settings["labels"] for name in users if (own := goals[name].labels)})
            outcomes = _await(cluster, {name: goal for name, goal in goals.items() if name not in stuck}, self._timeout)
            outcomes |= self._after_failures({name: outcomes[name] for name in users if not outcomes[name].ok}, users)
            return outcomes | {name: Outcome(False, f"{why} Its sharing is unchanged.") for name, why in stuck.items()}
        finally:
            finished = [name for name in {*emptied, *self.marked} if self._mig_state(name) not in IN_PROGRESS]
            uncordon(cluster, finished, PURPOSE)


def _outcome_under_dra(name: str, entry: Mapping[str, Any]) -> Outcome:
    if str(entry["mode"]).strip().lower() == "none":
        return Outcome(True, "under DRA its cards are left as they are")
    return Outcome(
        False,
        f"Cannot share the GPUs of {name}: gpu_sharing_mode needs the device plugin, and this cluster uses DRA. "
        "Unset it. Pods share a GPU there by naming the same ResourceClaim.",
    )


def share(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    entries = {host_name(entry["name"]): entry for entry in params["nodes"]}
    if NvidiaSetup.read(cluster).will_use_dra(params.get("planned_allocation")):
        nodes = node_results({name: _outcome_under_dra(name, entry) for name, entry in entries.items()})
        return {"changed": False, "written": [], "diff": [], "gpu_pods": [], "rebooted": [], "nodes": nodes}
    planner = SharingPlanner(cluster, params, check_mode)
    goals, outcomes = {}, {}
    for name, entry in entries.items():
        try:
            goals[name] = planner.goal(name, entry)
            outcomes[name] = Outcome(True, f"it would offer {goals[name].resources or 'MIG instances'}")
        except GpuFleetError as error:
            outcomes[name] = Outcome(False, f"Cannot share the GPUs of {name}: {str(error).rstrip('.')}.")
    shared, changer = planner.shared_changes(list(goals.values())), _Changer(cluster, goals, params)
    result = apply_changes(
        cluster, [*shared, *(goal.labels for goal in goals.values() if goal.labels)], check_mode=True
    )

    def for_later_nodes(nodes: Iterable[Object]) -> tuple[list[Change], list[str]]:
        failed = [name for name, outcome in outcomes.items() if not outcome.ok]
        reached = {name: goal for name, goal in goals.items() if name not in failed}
        spared = [*failed, *(params.get("left_out_nodes") or ())]
        return LaterSharing(reached, spared, Catalogue(params.get("catalogue"))).plan(cluster, list(nodes), check_mode)

    rule, warnings = for_later_nodes(planner.nodes.values())
    later = apply_changes(cluster, rule, check_mode=True)
    if not check_mode:
        apply_changes(cluster, shared, check_mode)
        outcomes |= changer.run()
        if rule or changer.changing:
            # Only now is it known which sharing works, and which nodes have joined meanwhile.
            rule, warnings = for_later_nodes(cluster.items(NODE))
            later = apply_changes(cluster, rule, check_mode)
    to_come = any(goal.labels is None and goal.sharing.mode != "none" for goal in goals.values())
    touched = (*changer.changing, *changer.marked, *changer.paused)
    written = list(dict.fromkeys([*result["written"], *(f"Node {name}" for name in touched)]))
    written += dict.fromkeys([*changer.written, *later["written"]])
    return {
        **result,
        "changed": bool(written) or to_come,
        "written": written,
        "diff": [*result["diff"], *planner.predicted_diffs(goals), *later["diff"]],
        "warnings": warnings,
        "gpu_pods": [full_name(pod) for goal in goals.values() for pod in goal.leaving],
        "rebooted": [name for name, goal in goals.items() if goal.reboots],
        "nodes": node_results(outcomes),
    }
