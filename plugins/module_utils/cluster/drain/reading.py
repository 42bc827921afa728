"""Reads a cluster once, a page at a time, and only those lists that the forecast will use."""

from __future__ import annotations

import functools
import itertools
import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from ...kube.client import ApiError
from ...kube.dra.reader import Dra, Part, Source
from ...kube.kinds import NAMESPACE, POD, RESOURCE_QUOTA, Kind, Object
from ...kube.objects import dig, full_name, labels_of, name_of
from .ceph import apply_rook, is_osd
from .model import Budget, Controller, Pod, Snapshot, by_namespace
from .parsing import parse_budget, parse_controller, parse_node, parse_quota, parse_volume, quota_demands
from .pod_parser import PodParser

BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", True)
OLD_BUDGET = Kind("policy/v1beta1", "PodDisruptionBudget", "poddisruptionbudgets", True)
CEPH_CLUSTER = Kind("ceph.rook.io/v1", "CephCluster", "cephclusters", True)
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", False)
CONTROLLERS = {
    "ReplicaSet": Kind("apps/v1", "ReplicaSet", "replicasets", True),
    "StatefulSet": Kind("apps/v1", "StatefulSet", "statefulsets", True),
    "ReplicationController": Kind("v1", "ReplicationController", "replicationcontrollers", True),
    "Job": Kind("batch/v1", "Job", "jobs", True),
}
DRA_LISTS: dict[Part, str] = {
    "claims": "resourceclaims",
    "templates": "resourceclaimtemplates",
    "classes": "deviceclasses",
    "devices": "resourceslices or devicetaintrules",
}
# Up to this many namespaces are listed one by one; for more, one list of the whole cluster is quicker.
FEW_NAMESPACES = 10
# Kubernetes minors: the first with policy/v1, and the first whose Eviction API may honour an empty selector.
POLICY_V1, EMPTY_SELECTOR_HONOURED = 21, 26


class _Reader:
    def __init__(self, source: Source, nodes: Iterable[Object]) -> None:
        self._source = source
        self.snapshot = Snapshot({node.name: node for node in map(parse_node, nodes)}, [], [])
        self._parser = PodParser(functools.cache(self._namespace_labels), time.time())

    def items(self, kind: Kind, namespaces: Collection[str] | None = None) -> Iterator[Object]:
        """What may not be read is noted, and makes the verdicts that depend on it unknown."""
        try:
            if namespaces is None or len(namespaces) > FEW_NAMESPACES:
                yield from self._source.items(kind)
            else:
                for namespace in sorted(namespaces):
                    yield from self._source.items(kind, namespace)
        except ApiError as error:
            if error.status != 403:
                raise
            self.snapshot.unreadable[kind.name] = f"these credentials may not list {kind.plural}"

    def _namespace_labels(self) -> dict[str, dict[str, str]]:
        return {name_of(item): labels_of(item) for item in self.items(NAMESPACE)}

    def read_pods_and_budgets(self) -> None:
        version = re.match(r"v?1\.(\d+)", self._source.request("GET", "/version").get("gitVersion", ""))
        minor = int(version[1]) if version else EMPTY_SELECTOR_HONOURED
        snapshot = self.snapshot
        snapshot.pods = [pod for pod in map(self._parser.pod, self.items(POD)) if pod]
        budgets = self.items(BUDGET if minor >= POLICY_V1 else OLD_BUDGET)
        snapshot.budgets = [parse_budget(item, minor >= EMPTY_SELECTOR_HONOURED) for item in budgets]
        _link(snapshot.pods, snapshot.budgets)

    def read_controllers(self, pods: list[Pod]) -> None:
        namespaces = defaultdict(set)
        for pod in pods:
            if pod.owner and pod.owner.kind in CONTROLLERS:
                namespaces[pod.owner.kind].add(pod.namespace)
        wanted = {pod.owner.uid for pod in pods if pod.owner}
        for kind, where in namespaces.items():
            for item in self.items(CONTROLLERS[kind], where):
                if item["metadata"]["uid"] in wanted:
                    self.snapshot.controllers[item["metadata"]["uid"]] = parse_controller(kind, item, self._parser)

    def read_quotas(self, pods: list[Pod]) -> None:
        for item in self.items(RESOURCE_QUOTA, {pod.namespace for pod in pods}):
            for resource in quota_demands(item):
                self.snapshot.demands[item["metadata"]["namespace"], resource] = full_name(item)
            if quota := parse_quota(item):
                self.snapshot.quotas.setdefault(item["metadata"]["namespace"], []).append(quota)

    def read_volumes(self, pods: list[Pod]) -> None:
        claims = {claim for pod in pods for claim in pod.claims}
        for item in self.items(VOLUME) if claims else ():
            reference = dig(item, "spec", "claimRef")
            claim = full_name({"metadata": reference}) if reference else ""
            # A Released volume still names its former claim.
            if claim in claims and dig(item, "status", "phase") not in ("Released", "Failed"):
                self.snapshot.volumes[claim] = parse_volume(item)

    def read_devices(self) -> None:
        templates = (controller.template for controller in self.snapshot.controllers.values())
        if not any(pod.device_claims and not pod.stays for pod in itertools.chain(self.snapshot.pods, templates)):
            return
        dra = Dra.of(self._source)
        for part, plural in DRA_LISTS.items():
            if dra.refusal(part):
                self.snapshot.unreadable["ResourceClaim"] = f"these credentials may not list {plural}"
                return
        self.snapshot.dra = dra


def _link(pods: list[Pod], budgets: list[Budget]) -> None:
    indexes = by_namespace(pods)
    for budget in budgets:
        budget.members = indexes[budget.namespace].select(budget.selector) if budget.namespace in indexes else []
        ready = [pod.name for pod in budget.members if pod.ready]
        # The two lists were read at different times, so the lower count is used.
        budget.healthy = min(budget.healthy, len(ready))
        budget.uncounted = min(len(budget.disrupted.intersection(ready)), len(ready) - budget.healthy)
        for pod in budget.members:
            pod.budgets += (budget,)


def _desired_next(budget: Budget, controllers: Mapping[str, Controller]) -> int | None:
    scales: Counter[str] = Counter()
    for owner, count in Counter(pod.owner for pod in budget.members if pod.owner and not pod.leaving).items():
        replicas = controllers[owner.uid].replicas if owner.uid in controllers else None
        # The ReplicaSets of a Deployment differ only in their last word, and share its scale.
        workload = owner.name.rpartition("-")[0] if owner.kind == "ReplicaSet" else ""
        scales[workload or owner.uid] = max(scales[workload or owner.uid], count if replicas is None else replicas)
    expected, (key, _, limit) = sum(scales.values()), budget.limit.partition(": ")
    if expected <= budget.expected or not limit.rstrip("%").isdigit():
        return None
    amount = -(-expected * int(limit[:-1]) // 100) if limit.endswith("%") else int(limit)
    desired = expected - amount if key == "maxUnavailable" else amount
    return desired if desired > budget.desired else None


def read_snapshot(source: Source, nodes: Iterable[Object], targets: Collection[str]) -> Snapshot:
    """`nodes` are all of the cluster's; `targets` names those that the forecast will drain."""
    reader = _Reader(source, nodes)
    reader.read_pods_and_budgets()
    snapshot = reader.snapshot
    moving = [pod for pod in snapshot.pods if not pod.stays and (pod.node in targets or not pod.node)]
    budgeted = [pod for pod in moving if pod.budgets]
    # A Job that an eviction ends is worth a warning, with or without a budget.
    reader.read_controllers([pod for pod in moving if pod.budgets or (pod.owner and pod.owner.kind == "Job")])
    for budget in snapshot.budgets:
        budget.desired_next = _desired_next(budget, snapshot.controllers)
    reader.read_quotas(budgeted)
    reader.read_volumes(moving)
    reader.read_devices()
    apply_rook(snapshot, reader.items(CEPH_CLUSTER, {pod.namespace for pod in moving if is_osd(pod)}))
    return snapshot
