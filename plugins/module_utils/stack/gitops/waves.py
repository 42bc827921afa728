"""The kinds that become manifests, and the order in which Argo CD syncs them."""

from __future__ import annotations

from ...cluster.later_nodes.node_rules import TAINT_RULE
from ...kube import kinds
from ...kube.kinds import Kind, Object
from ...kube.objects import name_of
from ...machines.machine_sets.machine_api import CLUSTER_AUTOSCALER, MACHINE_AUTOSCALER
from ..monitoring.scraping import PROMETHEUS_RULE, ROLE, ROLE_BINDING, SERVICE_MONITOR

NAMESPACES, PREREQUISITES, OPERATORS, DISCOVERY, DRIVERS, GPU_SETTINGS, GUARD, BINDINGS, MACHINES = range(9)
WAVES = {
    kinds.NAMESPACE: NAMESPACES,
    # An operand cannot start without the ConfigMap that its settings name.
    **dict.fromkeys((kinds.OPERATOR_GROUP, kinds.CONFIG_MAP, ROLE, ROLE_BINDING), PREREQUISITES),
    # Before its pool, whose first rendered config then has it.
    kinds.MACHINE_CONFIG: PREREQUISITES,
    **dict.fromkeys((kinds.SUBSCRIPTION, kinds.MACHINE_CONFIG_POOL), OPERATORS),
    **dict.fromkeys((kinds.NFD_INSTANCE, kinds.NFD_RULE), DISCOVERY),
    kinds.NVIDIA_DRIVER: DRIVERS,
    **dict.fromkeys((kinds.CLUSTER_POLICY, kinds.GPU_CLUSTER, kinds.DEVICE_CONFIG), GPU_SETTINGS),
    **dict.fromkeys((kinds.RESOURCE_QUOTA, kinds.HARDWARE_PROFILE, kinds.ACCELERATOR_PROFILE), GUARD),
    **dict.fromkeys((kinds.ADMISSION_POLICY, PROMETHEUS_RULE, SERVICE_MONITOR), GUARD),
    # After the quotas, since the policy admits GPU requests in the namespaces that have theirs.
    kinds.ADMISSION_BINDING: BINDINGS,
    # Last, so that nobody pays for a machine that could get no driver.
    **dict.fromkeys((kinds.MACHINE_SET, MACHINE_AUTOSCALER, CLUSTER_AUTOSCALER), MACHINES),
}
_OPERATORS_GROUPS = ("nfd.openshift.io", "nvidia.com", "amd.com")
# With these would go what others have put into them, or the updates of their nodes.
_NEVER_DELETED = (kinds.NAMESPACE, kinds.MACHINE_CONFIG_POOL)


def group_of(kind: Kind) -> str:
    return kind.api_version.rpartition("/")[0]


def comes_from_olm(kind: Kind) -> bool:
    return group_of(kind) in _OPERATORS_GROUPS


def wave_of(kind: Kind, item: Object) -> int:
    # The operands must tolerate the taint before a node has it.
    is_taint = kind == kinds.NFD_RULE and name_of(item) == TAINT_RULE.name
    return GUARD if is_taint else WAVES.get(kind, GPU_SETTINGS)


def sync_annotations(kind: Kind, item: Object) -> dict[str, str]:
    options = ["SkipDryRunOnMissingResource=true"] * comes_from_olm(kind)
    options += ["Prune=false", "Delete=false"] * (kind in _NEVER_DELETED)
    annotations = {"sync-wave": str(wave_of(kind, item)), "sync-options": ",".join(options)}
    return {f"argocd.argoproj.io/{name}": value for name, value in annotations.items() if value}
