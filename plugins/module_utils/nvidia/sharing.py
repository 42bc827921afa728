"""Shares each node's GPUs as asked, and waits until it offers what should result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..addresses import host_name
from ..consent import Consent
from ..errors import GpuFleetError
from ..hardware.catalogue import Catalogue
from ..kube.client import Cluster
from ..kube.kinds import CLUSTER_POLICY, CONFIG_MAP, NODE, Object
from ..kube.node_wait import NodeState, Outcome, Waiting, judging_nodes, node_results, wait_for_nodes
from ..kube.objects import MANAGED_BY, dig, full_name, labels_of, name_of
from ..kube.waiter import Watch
from ..olm.config import Change, apply_changes, labelling, oldest, plan_change, schema_of
from ..olm.installed import GPU_OPERATOR, USUAL_NAMESPACES
from ..olm.operator import find_subscription
from ..olm.settings import merge
from ..proof.node_gpus import card_of, gpu_users_on, offering_of
from .mig_profiles import profiles_of
from .sharing_rules import WHOLE_GPU, Sharing

PLUGIN_LABEL, MIG_LABEL, MIG_STATE = (
    "nvidia.com/device-plugin.config",
    "nvidia.com/mig.config",
    "nvidia.com/mig.config.state",
)
OWN_CONFIG_MAP = "gpufleet-sharing"


@dataclass(frozen=True)
class _Goal:
    sharing: Sharing
    resources: dict[str, int] | None
    labels: Change | None
    plugin_key: str | None


def _key_for(sharing: Sharing, documents: Mapping[str, str]) -> str:
    """A key of the site's that means the same is used as it is."""
    import yaml

    def means_the_same(text: str) -> bool:
        try:
            return bool(merge(yaml.safe_load(text), {"flags": None}) == sharing.plugin_config)
        except yaml.YAMLError:
            return False

    key = next((key for key, text in sorted(documents.items()) if means_the_same(text)), sharing.plugin_key)
    if key in documents and not means_the_same(documents[key]):
        raise GpuFleetError(f"the device plugin's ConfigMap has a key {key} with other settings")
    return key


class _Planner:
    def __init__(self, cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> None:
        self._cluster, self._check_mode = cluster, check_mode
        self._consent = Consent.parse(params["disrupt_workloads"], "disrupt_workloads")
        self._catalogue = Catalogue(params.get("catalogue"))
        self._nodes = {name_of(node): node for node in cluster.items(NODE)}
        self._policy = oldest(cluster.items(CLUSTER_POLICY))
        if self._policy is None and not check_mode:
            raise GpuFleetError("There is no ClusterPolicy. Install the GPU Operator first.")
        spec = merge(dig(self._policy, "spec"), (params["planned_policy"] or {}) if check_mode else {})
        self._strategy = dig(spec, "mig", "strategy", default="single")
        self._plugin = dig(spec, "devicePlugin", "config", default={})
        subscription = find_subscription(cluster, GPU_OPERATOR)
        self._namespace = dig(self._policy, "status", "namespace") or dig(
            subscription, "metadata", "namespace", default=USUAL_NAMESPACES[GPU_OPERATOR]
        )
        self._map_name = self._plugin.get("name") or OWN_CONFIG_MAP
        self._map = cluster.get(CONFIG_MAP, self._map_name, self._namespace)

    def goal(self, name: str, entry: Mapping[str, Any]) -> _Goal:
        sharing, node = Sharing.read(entry), self._nodes.get(name)
        if node is None and not self._check_mode:
            raise GpuFleetError("there is no such Node")
        cards = entry["gpu_count"] or (node and offering_of(node, self._catalogue).cards)
        # Until the node shows its card, `A100` may mean one of 40 GB or one of 80, and their profiles differ.
        fitting = (
            card for card in self._catalogue.fitting(entry["model"] or "") if sharing.profile in profiles_of(card)
        )
        card = card_of(self._catalogue, node) or next(fitting, None) or card_of(self._catalogue, None, entry["model"])
        resources = sharing.resources(card, cards or 1, self._strategy)
        if not (cards and resources) and not self._check_mode:
            raise GpuFleetError("its cards are unknown; give their model and number")
        needs_key = sharing.replicas > 1 or self._plugin.get("default")
        key = _key_for(sharing, dig(self._map, "data", default={})) if needs_key else None
        if node is None:
            return _Goal(sharing, resources, None, key)
        was_partitioned = labels_of(node).get(MIG_LABEL, "all-disabled") != "all-disabled"
        mig = {MIG_LABEL: sharing.mig_config} if sharing.profile or was_partitioned else {}
        change = labelling(node, {PLUGIN_LABEL: key, **mig})
        if change.is_needed and not self._consent.covers(name) and (users := gpu_users_on(self._cluster, name)):
            raise GpuFleetError(
                f"{', '.join(map(full_name, users))} would lose or have to share its GPUs. Wait for the end, or "
                "consent with disrupt_workloads (in the role: gpu_sharing_disrupt_workloads)"
            )
        return _Goal(sharing, resources, change, key)

    def shared_changes(self, goals: Sequence[_Goal]) -> list[Change]:
        import yaml

        existing = dig(self._map, "data", default={})
        keys = {goal.plugin_key: goal.sharing for goal in goals if goal.plugin_key}
        if not keys:
            return []
        data = {key: yaml.safe_dump(sharing.plugin_config) for key, sharing in keys.items() if key not in existing}
        new_map = CONFIG_MAP.new(self._map_name, self._namespace, metadata={"labels": MANAGED_BY})
        changes = [Change(CONFIG_MAP, self._map or new_map, data, self._map is not None, "data")]
        if self._policy:
            schema = schema_of(self._cluster, CLUSTER_POLICY, self._check_mode)
            settings = {"devicePlugin": {"config": {"name": self._map_name}}}
            changes.append(plan_change(CLUSTER_POLICY, schema, self._policy, {}, settings))
        return changes


def sharing_state(node: Object, sharing: Sharing, resources: dict[str, int], state_is_fresh: bool) -> NodeState:
    """The MIG manager leaves its last verdict in place until it notices the new label, so that alone proves nothing."""
    labels, offering = labels_of(node), offering_of(node)
    if state_is_fresh and labels.get(MIG_STATE) == "failed":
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
    if offering.allocatable == resources and settled:
        return Outcome(True, f"it offers {resources}", offering.as_data())
    seen = f"it offers {offering.allocatable or 'nothing'}, and should offer {resources}"
    advice = "Read the logs of its nvidia-mig-manager and nvidia-device-plugin pods."
    return Waiting(seen if offering.allocatable != resources else "its labels have not followed yet", advice)


def _await(cluster: Cluster, goals: Mapping[str, _Goal], timeout: float) -> dict[str, Outcome]:
    fresh = {name for name, goal in goals.items() if not (goal.labels and goal.labels.is_needed)}

    def state_of(node: Object) -> NodeState:
        name = name_of(node)
        if labels_of(node).get(MIG_STATE) != "failed":
            fresh.add(name)
        return sharing_state(node, goals[name].sharing, goals[name].resources or {}, name in fresh)

    return wait_for_nodes(cluster, "the shared GPUs", list(goals), [Watch(NODE)], judging_nodes(state_of), timeout)


def share(cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> dict[str, Any]:
    planner = _Planner(cluster, params, check_mode)
    entries = {host_name(entry["name"]): entry for entry in params["nodes"]}
    goals, outcomes = {}, {}
    for name, entry in entries.items():
        try:
            goals[name] = planner.goal(name, entry)
            outcomes[name] = Outcome(True, f"it would offer {goals[name].resources or 'MIG instances'}")
        except GpuFleetError as error:
            outcomes[name] = Outcome(False, f"Cannot share the GPUs of {name}: {error}.")
    changes = [*planner.shared_changes(list(goals.values())), *(goal.labels for goal in goals.values() if goal.labels)]
    result = apply_changes(cluster, changes, check_mode)
    if not check_mode:
        outcomes |= _await(cluster, goals, params["wait_timeout"])
    to_come = any(goal.labels is None and goal.sharing.mode != "none" for goal in goals.values())
    return {**result, "changed": result["changed"] or to_come, "nodes": node_results(outcomes)}
