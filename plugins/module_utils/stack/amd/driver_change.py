"""What a change to a DeviceConfig does to the nodes' drivers, and whether it may go ahead."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...cluster.drain import forecast as drains
from ...cluster.drain.request import forecast_plans
from ...consent import Consent
from ...errors import GpuFleetError
from ...gpu.dra import DraGpus
from ...gpu.node_reader import read_gpu_node
from ...gpu.pods import gpu_requests, gpu_users_on
from ...kube.client import Cluster
from ...kube.custom_resources import Change
from ...kube.kinds import Object
from ...kube.objects import dig, full_name, is_cordoned, is_ready, labels_of, lasting_taints, name_of
from ..dra import runs_amd_dra_driver
from .spec import builds_driver, loaded_image, runs_upgrades, selected_nodes, version_label

UPGRADE_TAINT = "amd-gpu-driver-upgrade"
# Kernel Module Management reloads the module, on all nodes at once, when another key of `driver` changes.
HARMLESS_KEYS = {"upgradePolicy", "tolerations", "imageRegistrySecret", "imageBuild", "amdgpuInstallerRepoURL"}


@dataclass(frozen=True)
class DriverChange:
    """The operator takes `upgraded` through its upgrade policy. `reloaded` lose their driver with no eviction."""

    upgraded: list[Object] = field(default_factory=list)
    reloaded: list[Object] = field(default_factory=list)
    policy: Object = field(default_factory=dict)

    @property
    def restarts(self) -> list[str]:
        return sorted({name_of(node) for node in [*self.upgraded, *self.reloaded]})

    @property
    def rebooted(self) -> list[str]:
        return sorted(map(name_of, self.upgraded)) if self.policy.get("rebootRequired") else []


def has_driver(config: Object, node: Object) -> bool:
    spec = config.get("spec") or {}
    is_in_tree = runs_amd_dra_driver(spec) and not builds_driver(spec)
    return bool(loaded_image(config, node) or read_gpu_node(node).allocatable or is_in_tree)


def on_other_version(change: Change, nodes: Sequence[Object]) -> list[Object]:
    """The operator labels a node only once, and the node gets a new version only when that label changes."""
    version = dig(change.after, "driver", "version")
    if not (change.exists and version and builds_driver(change.after)):
        return []
    label = version_label(change.item)
    return [node for node in selected_nodes(change.after, nodes) if labels_of(node).get(label, version) != version]


def changes_version(change: Change) -> bool:
    return bool(dig(change.before, "driver", "version") != dig(change.after, "driver", "version"))


def upgrade_policy(change: Change) -> Object:
    """The settings that make the operator roll a version out."""
    policy = dig(change.after, "driver", "upgradePolicy")
    if policy is None:
        # AMD advises the reboot, and operators before 1.4 do not default to it.
        return {"enable": True, "rebootRequired": True}
    if not runs_upgrades(change.after):
        raise GpuFleetError(
            f"{change} has driver.upgradePolicy.enable off, so no node would get the driver "
            f"{change.after['driver']['version']}. Set it to true in amd_operator_device_config."
        )
    return {}


def _reloading_keys(spec: Object) -> Object:
    driver = {"enable": True, "driverType": "container", **spec["driver"]} if builds_driver(spec) else {}
    return {key: value for key, value in driver.items() if key not in (*HARMLESS_KEYS, "version")}


def driver_change(change: Change, nodes: Sequence[Object]) -> DriverChange:
    if not (change.exists and change.is_needed):
        return DriverChange()
    working = [node for node in selected_nodes(change.before, nodes) if has_driver(change.item, node)]
    behind = [node for node in on_other_version(change, nodes) if node in working]
    starts = runs_upgrades(change.after) and (changes_version(change) or not runs_upgrades(change.before))
    if _reloading_keys(change.before) != _reloading_keys(change.after):
        reloaded = [node for node in working if node not in behind]
    else:
        reloaded = [node for node in working if not selected_nodes(change.after, [node])]
    policy = dig(change.after, "driver", "upgradePolicy", default={})
    if "upgradePolicy" not in dig(change.before, "driver", default={}):
        policy = {"rebootRequired": True, **policy}
    return DriverChange(behind if starts else [], reloaded, policy)


def _obstacle(node: Object, reboots: bool) -> str:
    name = name_of(node)
    if is_cordoned(node) or not is_ready(node):
        return f"{name} is cordoned or not ready, and the operator would pass it over. See `oc describe node {name}`."
    taints = [taint["key"] for taint in lasting_taints(node) if taint["key"] != UPGRADE_TAINT]
    if reboots and taints:
        return (
            f"{name} has the taint {', '.join(taints)}, which the operator's reboot pod does not tolerate. Take it off "
            "for the upgrade, or set driver.upgradePolicy.rebootRequired to false in amd_operator_device_config."
        )
    return ""


def _budget_problems(cluster: Cluster, drivers: DriverChange, nodes: Sequence[Object], pods: list[str]) -> list[str]:
    """The operator evicts only GPU pods. Its reboot then ends the others, whatever their budgets say."""
    names = list(map(name_of, drivers.upgraded))
    queue = drains.DrainQueue(names, drivers.policy.get("maxParallelUpgrades", 1) or len(names))
    return [
        f"{node.name}: {blocker.message} {blocker.remedy}".strip()
        for node in forecast_plans(cluster, nodes, [drains.Plan([queue], nodes_return=True)])
        for blocker in node.blockers
        if drivers.rebooted or blocker.pod in (None, *pods)
    ]


def check_driver_change(
    cluster: Cluster, drivers: DriverChange, nodes: Sequence[Object], consent: Consent, drain_check: bool
) -> list[str]:
    """Returns the GPU pods that will be ended."""
    if lacking := consent.lacking(drivers.restarts):
        does = "upgrades the driver on and reboots" if drivers.rebooted else "reloads the driver on"
        raise GpuFleetError(
            f"This {does} {', '.join(lacking)}, which ends the GPU pods there. "
            "Consent with restart_drivers (in the role: amd_operator_restart_drivers).",
            restarts=drivers.restarts,
        )
    dra = DraGpus.of(cluster)
    holders = {name: gpu_users_on(cluster, name, dra) for name in drivers.restarts}
    users = {name: list(map(full_name, own)) for name, own in holders.items()}
    pods = [pod for own in users.values() for pod in own]
    problems = [problem for node in drivers.upgraded if (problem := _obstacle(node, bool(drivers.rebooted)))]
    problems += [
        f"{name}: nothing evicts {', '.join(users[name])}, and a driver in use cannot be unloaded. End those first."
        for name in map(name_of, drivers.reloaded)
        if users[name]
    ]
    problems += [
        f"{name}: the operator evicts no pod that has its GPU by a claim. End {', '.join(claimants)} first."
        for name in map(name_of, drivers.upgraded)
        if (claimants := [full_name(pod) for pod in holders[name] if not gpu_requests(pod)])
    ]
    if drain_check and drivers.upgraded:
        problems += _budget_problems(cluster, drivers, nodes, pods)
    if problems:
        raise GpuFleetError("\n".join(["The driver change would hang, or break a disruption budget:", *problems]))
    return pods
