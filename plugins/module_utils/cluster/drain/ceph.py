"""What Rook does with the OSDs' budgets, and what Ceph's health means for a drain."""

from __future__ import annotations

from collections.abc import Iterable

from ...kube.kinds import Object
from ...kube.objects import dig
from .model import Budget, Cause, Pod, Snapshot

OSD = "rook-ceph-osd"
# Health checks that mean some data lacks a copy. A full disk or a skewed clock does not delay a drain.
REDUNDANCY_CHECKS = (
    "PG_AVAILABILITY",
    "PG_DEGRADED",
    "PG_DAMAGED",
    "PG_BACKFILL",
    "PG_RECOVERY",
    "OSD_DOWN",
    "OBJECT_",
)
LOOK_AT_CEPH = "Wait until `ceph status` shows every placement group active+clean."


def is_osd(pod: Pod) -> bool:
    return pod.labels.get("app") == OSD


def apply_rook(snapshot: Snapshot, ceph_clusters: Iterable[Object]) -> None:
    clusters = {item["metadata"]["namespace"]: item for item in ceph_clusters}
    osds = [pod for pod in snapshot.pods if is_osd(pod)]
    for namespace in sorted({pod.namespace for pod in osds}):
        own = [pod for pod in osds if pod.namespace == namespace]
        budgets = [budget for budget in snapshot.budgets if budget.name.startswith(f"{namespace}/{OSD}")]
        default = next((budget for budget in budgets if budget.name == f"{namespace}/{OSD}"), None)
        blocking = [budget for budget in budgets if _guards_a_failure_domain(budget)]
        cluster = clusters.get(namespace)
        managed = dig(cluster, "spec", "disruptionManagement", "managePodBudgets") is not False
        if default and managed:
            default.swaps = True if cluster else None
        _explain_blocking(blocking, own)
        for pod in own:
            if managed and any(budget in blocking for budget in pod.budgets):
                # Both select it only for the moment of the swap.
                pod.budgets = tuple(budget for budget in pod.budgets if budget is not default)
        _apply_health(snapshot, namespace, cluster, default)


def _guards_a_failure_domain(budget: Budget) -> bool:
    return any(requirement.key.startswith("topology-location-") for requirement in budget.selector.requirements)


def _explain_blocking(blocking: list[Budget], osds: list[Pod]) -> None:
    down = [pod for pod in osds if not pod.ready]
    for budget in blocking:
        budget.waits_for = down
        if not down:
            text = "all OSDs run, and Rook keeps this budget until Ceph has recovered, which may take hours"
            budget.fault = Cause("ceph-recovering", text, LOOK_AT_CEPH, certain=False)


def _apply_health(snapshot: Snapshot, namespace: str, cluster: Object | None, default: Budget | None) -> None:
    health = dig(cluster, "status", "ceph", "health", default="HEALTH_OK")
    checks = dig(cluster, "status", "ceph", "details", default={})
    if "CephCluster" in snapshot.unreadable:
        reason, said, at_risk = "unreadable", f"unknown ({snapshot.unreadable['CephCluster']})", True
    elif health == "HEALTH_OK":
        return
    else:
        details = "; ".join(f"{name}: {dig(check, 'message', default='')}" for name, check in sorted(checks.items()))
        reason, said = "ceph-health", f"{health} ({details})" if details else health
        at_risk = health != "HEALTH_WARN" or not checks or any(name.startswith(REDUNDANCY_CHECKS) for name in checks)
    snapshot.ceph_health[namespace] = said
    if at_risk and default and default.healthy > default.desired:
        text = f"its budget looks healthy, but Ceph's health is {said}, so losing an OSD may stop I/O"
        for pod in default.members:
            pod.hold = pod.hold or Cause(reason, text, LOOK_AT_CEPH, certain=False)
