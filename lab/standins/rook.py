"""Rook's care of the OSDs' disruption budgets, with hosts as failure domains, and Ceph's health.

While all is well one budget lets one OSD go. Once an OSD is down, that budget makes way for one for each other host,
which lets none go, until the OSDs are back and the data has recovered.
"""

from __future__ import annotations

import uuid

from lab.api import Object, manifest
from lab.standins.base import StandIn, is_ready, labels_of, name_of

OSD = "rook-ceph-osd"
HOST = "topology-location-host"
RECOVERY_SECONDS = 0.5


def default_budget(namespace: str) -> Object:
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": [OSD]}]}
    return manifest("PodDisruptionBudget", OSD, namespace, spec={"maxUnavailable": 1, "selector": selector})


def _blocking_budget(namespace: str, host: str) -> Object:
    spec = {"maxUnavailable": 0, "selector": {"matchLabels": {HOST: host}}}
    return manifest("PodDisruptionBudget", f"{OSD}-host-{host}", namespace, spec=spec)


class Rook(StandIn):
    kinds = ("CephCluster", "Deployment", "Pod", "PodDisruptionBudget")

    def prepare(self) -> None:
        self._open_host: dict[str, str] = {}

    def reconcile(self) -> None:
        for ceph in self.view.all("CephCluster"):
            self._reconcile(ceph, ceph["metadata"]["namespace"])

    def _reconcile(self, ceph: Object, namespace: str) -> None:
        osds = [labels_of(item) for item in self.view.all("Deployment", namespace) if labels_of(item).get("app") == OSD]
        running = {
            labels_of(pod).get("osd"): pod["metadata"]["uid"]
            for pod in self.view.all("Pod", namespace)
            if is_ready(pod) and not pod["metadata"].get("deletionTimestamp")
        }
        down = sorted(osd[HOST] for osd in osds if osd["osd"] not in running)
        recovered = not down and self.after(RECOVERY_SECONDS, frozenset(running.values()))
        if down and self._open_host.get(namespace) not in down:
            self._open_host[namespace] = down[0]
        elif recovered:
            self._open_host.pop(namespace, None)
        open_host = self._open_host.get(namespace)
        others = sorted({osd[HOST] for osd in osds} - {open_host})
        wanted = [_blocking_budget(namespace, host) for host in others] if open_host else [default_budget(namespace)]
        self._keep_only(wanted, namespace)
        details = {
            "OSD_DOWN": {"message": f"{len(down)} osds down", "severity": "HEALTH_WARN"} if down else None,
            "PG_DEGRADED": {"message": "Degraded data redundancy", "severity": "HEALTH_WARN"} if open_host else None,
        }
        self.update_status(ceph, {"ceph": {"health": "HEALTH_WARN" if open_host else "HEALTH_OK", "details": details}})

    def _keep_only(self, wanted: list[Object], namespace: str) -> None:
        """Creates before it deletes, as Rook does, so for a moment two budgets select an OSD."""
        for budget in wanted:
            if not self.view.get("PodDisruptionBudget", name_of(budget), namespace):
                self.api.ensure(budget)
        ours = [item for item in self.view.all("PodDisruptionBudget", namespace) if name_of(item).startswith(OSD)]
        replaced = [budget for budget in ours if name_of(budget) not in map(name_of, wanted)]
        for budget in replaced:
            self.api.delete(budget)
        # When a pod of two budgets changes, Kubernetes recounts only one of them. A write has the other recounted.
        for budget in wanted if replaced else ():
            self.api.patch(budget, {"metadata": {"annotations": {"lab/recount": str(uuid.uuid4())}}})
