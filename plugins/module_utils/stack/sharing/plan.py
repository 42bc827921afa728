"""Plans each node's GPU sharing, and the pods that it evicts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...cluster.eviction import must_leave, pods_on
from ...cluster.operators import GPU_OPERATOR, USUAL_NAMESPACES
from ...consent import Consent, refuse_if_left_out
from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...gpu.dra import DraGpus
from ...gpu.models import Model
from ...gpu.node_labels import labelled_vendors
from ...gpu.node_reader import read_gpu_node
from ...gpu.pods import gpu_users_on
from ...kube.client import Cluster
from ...kube.custom_resources import Change, labelling, oldest, plan_change, schema_of
from ...kube.diffs import step_diff
from ...kube.kinds import CLUSTER_POLICY, CONFIG_MAP, NODE, NVIDIA_DRIVER, Object
from ...kube.merging import merge
from ...kube.objects import MANAGED_BY, dig, full_name, labels_of, name_of
from ..nvidia.driver_specs import driver_for, specs_by_name
from ..nvidia.gpu_pods import eviction_refusals, refuse_blocked
from ..nvidia.mig_manager import MIG_LABEL, MIG_STATE
from ..nvidia.nodes import nvidia_card
from ..olm.operator import find_subscription
from .mig_profiles import profiles_of
from .rules import Sharing

PLUGIN_LABEL, MIG_OFF = "nvidia.com/device-plugin.config", "all-disabled"
OWN_CONFIG_MAP = "gpufleet-sharing"


@dataclass(frozen=True)
class Goal:
    """`labels` is None for a node that is still to join. `partitions`: the MIG manager must act, on idle cards."""

    sharing: Sharing
    resources: dict[str, int] | None
    plugin_key: str | None
    card: Model | None
    labels: Change | None = None
    partitions: bool = False
    needs_reset: bool = False
    reboots: bool = False
    leaving: Sequence[Object] = ()

    @property
    def settings(self) -> dict[str, str | None]:
        """The labels for a node that has none yet."""
        return {PLUGIN_LABEL: self.plugin_key, **({MIG_LABEL: self.sharing.mig_config} if self.sharing.profile else {})}


def _key_for(sharing: Sharing, documents: Mapping[str, str]) -> str:
    """Reuses a key of the site's ConfigMap that has the same settings."""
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


class SharingPlanner:
    def __init__(self, cluster: Cluster, params: Mapping[str, Any], check_mode: bool) -> None:
        self._cluster, self._dra, self._check_mode = cluster, DraGpus.of(cluster), check_mode
        self._consent = Consent.parse(params["disrupt_workloads"], "disrupt_workloads")
        self._left_out = params.get("left_out_nodes") or ()
        self._catalogue = Catalogue(params.get("catalogue"))
        self._force = Consent.parse(params["force_eviction"], "force_eviction")
        self.nodes = {name_of(node): node for node in cluster.items(NODE)}
        self._policy = oldest(cluster.items(CLUSTER_POLICY))
        if self._policy is None and not check_mode:
            raise GpuFleetError("There is no ClusterPolicy. Install the GPU Operator first.")
        self._spec = spec = merge(dig(self._policy, "spec"), (params["planned_policy"] or {}) if check_mode else {})
        self._strategy = dig(spec, "mig", "strategy", default="single")
        self._plugin = dig(spec, "devicePlugin", "config", default={})
        subscription = find_subscription(cluster, GPU_OPERATOR)
        self._namespace = dig(self._policy, "status", "namespace") or dig(
            subscription, "metadata", "namespace", default=USUAL_NAMESPACES[GPU_OPERATOR]
        )
        self._map_name = self._plugin.get("name") or OWN_CONFIG_MAP
        self._map = cluster.get(CONFIG_MAP, self._map_name, self._namespace)

    def _card(self, node: Object | None, model: str | None, sharing: Sharing) -> Model | None:
        # Until the node shows its card, `A100` may mean one of 40 GB or one of 80, and their profiles differ.
        fitting = (card for card in self._catalogue.fitting(model or "") if sharing.profile in profiles_of(card))
        return nvidia_card(self._catalogue, node) or next(fitting, None) or self._catalogue.best_fit(model)

    def _refuse_mig(self, node: Object, card: Model | None, sharing: Sharing) -> None:
        if not dig(self._spec, "migManager", "enabled", default=True):
            raise GpuFleetError("the ClusterPolicy's migManager is off, so nothing would partition its cards")
        runs_580 = (read_gpu_node(node).driver_version or "").startswith("580.")
        if sharing.profile and card and card.form == "grace" and runs_580:
            driver = driver_for(labels_of(node), self._spec, specs_by_name(self._cluster.items(NVIDIA_DRIVER)))
            if driver and not dig(driver.spec, "kernelModuleConfig", "name"):
                raise GpuFleetError(
                    f"driver 580 manages the memory of the {card.name} coherently (CDMM), which excludes MIG. Turn "
                    "that off with NVreg_CoherentGPUMemoryMode in the driver's kernelModuleConfig"
                )

    def _leaving(self, name: str, partitions: bool, reboots: bool) -> list[Object]:
        """The pods to evict. Refuses what lacks consent or would hang."""
        users = gpu_users_on(self._cluster, name, self._dra)
        if (users or reboots) and not self._consent.covers(name):
            pods = ", ".join(map(full_name, users))
            harm = f"{pods} would be evicted" if partitions else f"{pods} would lose or have to share its GPUs"
            raise GpuFleetError(
                f"{'it would be drained, and the MIG manager may reboot it' if reboots else harm}. "
                "Consent with disrupt_workloads (in the role: gpu_sharing_disrupt_workloads)"
            )
        others = (
            [pod for pod in pods_on(self._cluster, name) if must_leave(pod) and pod not in users] if reboots else []
        )
        leaving = [*users, *others] if partitions else []
        if refusals := list(eviction_refusals(leaving, self._force.covers(name), "gpu_sharing")):
            raise GpuFleetError(" ".join(refusals))
        refuse_blocked(self._cluster, {name: leaving}, at_once=True)
        return leaving

    def goal(self, name: str, entry: Mapping[str, Any]) -> Goal:
        sharing, node = Sharing.read(entry), self.nodes.get(name)
        if node is None and not self._check_mode:
            raise GpuFleetError("there is no such Node")
        cards = entry["gpu_count"] or (node and read_gpu_node(node, self._catalogue).physical_count)
        card = self._card(node, entry["model"], sharing)
        resources = sharing.resources(card, cards or 1, self._strategy)
        if not (cards and resources) and not self._check_mode:
            raise GpuFleetError("its cards are unknown; give their model and number")
        needs_key = sharing.replicas > 1 or self._plugin.get("default")
        key = _key_for(sharing, dig(self._map, "data", default={})) if needs_key else None
        if node is None:
            return Goal(sharing, resources, key, card)
        labels = labels_of(node)
        config, state = labels.get(MIG_LABEL, MIG_OFF), labels.get(MIG_STATE)
        partitions = config != sharing.mig_config or state == "failed"
        change = labelling(node, {PLUGIN_LABEL: key, **({MIG_LABEL: sharing.mig_config} if partitions else {})})
        if not (change.is_needed or partitions):
            return Goal(sharing, resources, key, card, change)
        if partitions:
            self._refuse_mig(node, card, sharing)
        # Later cards switch MIG mode without a reset, which a VM may not be allowed to do.
        switches_mode = (config == MIG_OFF) == bool(sharing.profile) or state == "failed"
        needs_reset = bool(partitions and switches_mode and card and card.family == "ampere")
        env = {each["name"]: each.get("value") for each in dig(self._spec, "migManager", "env", default=())}
        reboots = needs_reset and str(env.get("WITH_REBOOT")).lower() in ("true", "t", "1")
        leaving = self._leaving(name, partitions, reboots)
        return Goal(sharing, resources, key, card, change, partitions, needs_reset, reboots, leaving)

    def shared_changes(self, goals: Sequence[Goal]) -> list[Change]:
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
            served = [name for name, node in self.nodes.items() if "nvidia" in labelled_vendors(node)]
            naming = "The first sharing names its ConfigMap in the ClusterPolicy, which restarts every device plugin."
            refuse_if_left_out(served if changes[-1].is_needed else (), self._left_out, naming)
        return changes

    def predicted_diffs(self, goals: Mapping[str, Goal]) -> list[Object]:
        """In check mode, the changes to a ClusterPolicy and to Nodes that earlier stages are still to create."""
        diffs = []
        if not self._policy and not self._plugin.get("name") and any(goal.plugin_key for goal in goals.values()):
            diffs.append(step_diff(f"set devicePlugin.config.name to {self._map_name} in the new ClusterPolicy"))
        for name, goal in goals.items():
            if goal.labels is None and goal.sharing.mode != "none":
                diffs.append(labelling(NODE.new(name), goal.settings).diff)
        return diffs
