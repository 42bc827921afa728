"""A failure as a case: objects that are merged over a healthy cluster, and logs by `namespace/pod/container`.

The healthy cluster has NFD, the GPU Operator, the node gpu-0 with one card, and worker-0. It has no pods, so a case
brings those that matter. An object without a time of creation is new, as it would be on an API server.
"""

from __future__ import annotations

import copy
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from plugins.module_utils.gpu.node_labels import NFD
from plugins.module_utils.insight.diagnosis.diagnose import run_rules
from plugins.module_utils.insight.diagnosis.snapshot import Snapshot
from plugins.module_utils.insight.diagnosis.stored.cluster import StoredCluster
from plugins.module_utils.kube import kinds
from plugins.module_utils.kube.kinds import Kind, Object
from plugins.module_utils.kube.objects import dig, labels_of
from plugins.module_utils.stack.entitlement.toolkit import OS_BUILD as BUILD_LABEL

NODE, OS_BUILD = "gpu-0", "418.94.202501221327-0"


def _node(name: str, labels: Mapping[str, str], resources: Mapping[str, str]) -> Object:
    usual = {"node-role.kubernetes.io/worker": "", BUILD_LABEL: OS_BUILD}
    status = {"conditions": [{"type": "Ready", "status": "True"}], "capacity": resources, "allocatable": resources}
    return kinds.NODE.new(name, metadata={"labels": {**usual, **labels}}, spec={}, status=status)


def _operator(package: str, namespace: str, version: str) -> Iterator[Object]:
    csv = f"{package}.v{version}"
    spec = {"name": package, "installPlanApproval": "Manual"}
    yield kinds.SUBSCRIPTION.new(package, namespace, spec=spec, status={"installedCSV": csv, "currentCSV": csv})
    yield kinds.CSV.new(csv, namespace, spec={"version": version}, status={"phase": "Succeeded"})
    yield kinds.OPERATOR_GROUP.new(namespace, namespace, spec={})


def healthy() -> list[Object]:
    card = {f"{NFD}pci-10de.present": "true", "nvidia.com/gpu.present": "true"}
    available = {"conditions": [{"type": "Available", "status": "True"}]}
    return [
        _node(NODE, card, {"nvidia.com/gpu": "1"}),
        _node("worker-0", {}, {}),
        *_operator("nfd", "openshift-nfd", "4.18.0"),
        *_operator("gpu-operator-certified", "nvidia-gpu-operator", "25.3.4"),
        kinds.NFD_INSTANCE.new("nfd-instance", "openshift-nfd", spec={}, status=available),
        kinds.CLUSTER_POLICY.new("gpu-cluster-policy", spec={"driver": {"enabled": True}}, status={"state": "ready"}),
    ]


def _merged(under: Any, over: Any) -> Any:
    """As a JSON merge patch: null deletes a key, and a list replaces a list."""
    if not isinstance(over, dict):
        return copy.deepcopy(over)
    under = under if isinstance(under, dict) else {}
    return {key: _merged(under.get(key), value) for key, value in {**under, **over}.items() if value is not None}


def over_healthy(objects: Iterable[Object]) -> list[Object]:
    found: dict[tuple[str, str | None, str], Object] = {}
    for item in (*healthy(), *objects):
        key = (item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"])
        found[key] = _merged(found.get(key), item)
        # A case that gives a node another OS, and no label for it, does not mean NFD's label to be stale.
        build = re.search(r"CoreOS (\S+)", dig(item, "status", "nodeInfo", "osImage", default=""))
        if build and BUILD_LABEL not in labels_of(item):
            found[key]["metadata"].setdefault("labels", {})[BUILD_LABEL] = build[1]
    return list(found.values())


class CaseLayout:
    """A whole cluster in memory. A log's key may end in `/previous`."""

    path = "the case"
    names: Sequence[str] = ()
    checked: Sequence[str] = ()
    findings: Sequence[Object] = ()

    def __init__(self, objects: Iterable[Object], logs: Mapping[str, str], now: float | None = None) -> None:
        self.time, self.items, self.logs = now or time.time(), list(objects), logs

    def objects(self, kind: Kind) -> list[Object]:
        return [item for item in self.items if item["kind"] == kind.name]

    def is_whole(self, kind: Kind, namespace: str | None, labels: str | None) -> bool:
        return True

    def log(self, namespace: str, pod: str, container: str, previous: bool) -> str:
        key = f"{namespace}/{pod}/{container}"
        return self.logs.get(f"{key}/previous" if previous and f"{key}/previous" in self.logs else key, "")


def cluster_of(case: Mapping[str, Any], now: float | None = None) -> StoredCluster:
    return StoredCluster(CaseLayout(over_healthy(case["objects"]), case.get("logs") or {}, now))


def findings_of(case: Mapping[str, Any], now: float | None = None) -> list[Object]:
    return list(run_rules(Snapshot(cluster_of(case, now), [NODE]))["findings"])


def is_hit(case: Mapping[str, Any], findings: Sequence[Object]) -> bool:
    """Whether the first finding's evidence holds one of the case's words. Its id and its remedy do not count."""
    return bool(findings) and any(word.lower() in findings[0]["evidence"].lower() for word in case["words"])
