"""The cluster's pools, nodes and MachineConfigs at one moment."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...gpu.dra import NO_DRA, DraGpus
from ...kube.client import ApiError, Cluster
from ...kube.kinds import CLUSTER_VERSION, INFRASTRUCTURE, MACHINE_CONFIG, MACHINE_CONFIG_POOL, NODE, Kind, Object
from ...kube.objects import dig, labels_of, name_of
from ...kube.version import numbers_of, running_version
from ..pools import note, selects_config, target_of

MACHINE_CONFIGURATION = Kind("operator.openshift.io/v1", "MachineConfiguration", "machineconfigurations", False)
NEWEST = (99,)


@dataclass
class State:
    pools: dict[str, Object]
    nodes: dict[str, Object]
    configs: dict[str, Object]  # without the rendered ones
    rendered: dict[str, Object]  # those that a pool or a node names
    version: tuple[int, ...] = NEWEST
    single_node: bool = False
    # By path or folder, the action that a change there needs instead of a reboot.
    disruption_policy: dict[str, set[str]] = field(default_factory=dict)
    dra: DraGpus = NO_DRA

    def configs_of(self, pool: Object) -> list[Object]:
        return [config for config in self.configs.values() if selects_config(pool, labels_of(config))]


def _disruption_policy(cluster: Cluster) -> dict[str, set[str]]:
    try:
        found = cluster.get(MACHINE_CONFIGURATION, "cluster")
    except ApiError as error:
        if error.status != 403:
            raise
        return {}  # without the policy a reboot is assumed
    files = dig(found, "status", "nodeDisruptionPolicyStatus", "clusterPolicies", "files", default=())
    return {file["path"].rstrip("/"): {action["type"] for action in file.get("actions") or ()} for file in files}


def read_state(cluster: Cluster) -> State:
    pools = {name_of(pool): pool for pool in cluster.items(MACHINE_CONFIG_POOL)}
    nodes = {name_of(node): node for node in cluster.items(NODE)}
    in_use = {*map(target_of, pools.values()), *(note(node, "currentConfig") for node in nodes.values())}
    state = State(pools, nodes, {}, {}, dra=DraGpus.of(cluster))
    for config in cluster.items(MACHINE_CONFIG):
        if name_of(config) in in_use:
            state.rendered[name_of(config)] = config
        elif not name_of(config).startswith("rendered-"):
            state.configs[name_of(config)] = config
    state.version = numbers_of(running_version(cluster.get(CLUSTER_VERSION, "version") or {})) or NEWEST
    state.single_node = dig(cluster.get(INFRASTRUCTURE, "cluster"), "status", "controlPlaneTopology") == "SingleReplica"
    state.disruption_policy = _disruption_policy(cluster)
    return state
