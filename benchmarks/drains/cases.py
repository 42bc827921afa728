"""Seeded random clusters for the differential test. Nothing here knows what the forecast or the drain will say.

A case has a few nodes, a main workload with a budget, and other workloads with random traits. Its theme gives the main
workload a trait that may hang a drain; whether it does is left to chance. Each case keeps to its own nodes by a label,
so that many can share a control plane.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lab.api import Object, manifest
from lab.nodes import node_manifest
from lab.releases import RELEASES
from lab.standins.pods import BEHAVIOUR

HOST, ZONE, GPU = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HIGH_PRIORITY = manifest("PriorityClass", "high", value=1000)


@dataclass
class Workload:
    name: str
    kind: str
    replicas: int
    requests: dict[str, str]
    group: str  # what its budget selects
    pod_spec: Object = field(default_factory=dict)
    container: Object = field(default_factory=dict)
    spec: Object = field(default_factory=dict)
    behaviour: str = ""


class Case:
    """Workloads start while the `late` nodes are cordoned, and so gather on the others as they do over time."""

    def __init__(self, seed: int) -> None:
        self.name, self.chance = f"c{seed}", random.Random(seed)
        self.theme = theme_of(seed)
        self.nodes = [self._node(number) for number in range(self.chance.randint(3, 5))]
        self.names = [node["metadata"]["name"] for node in self.nodes]
        self.targets = self.names[: 2 if len(self.names) > 3 and self.maybe(0.2) else 1]
        self.others = self.names[len(self.targets) :]
        self.late = [name for name in self.others if self.maybe(0.85)]
        self.extras: list[Object] = []
        # What happens once everything runs.
        self.later: list[Object] = []
        self.cordoned: list[str] = []
        self.not_ready: list[str] = []
        self.falls_sick: list[str] = []
        self.loses_account = False
        self.main = self._workload("main", self.chance.choice(["Deployment"] * 3 + ["StatefulSet"]), 2, 4)
        self.workloads = [self.main]
        self.budgets = [self._budget(self.main, self._tolerable_limit(self.main))]
        for number in range(self.chance.randint(0, 3)):
            self._add_bystander(f"other{number}")
        THEMES[self.theme](self)

    def maybe(self, probability: float) -> bool:
        return self.chance.random() < probability

    def most_others(self) -> list[str]:
        """Usually all the nodes that stay; sometimes one is spared, which makes a near miss."""
        return self.others if self.maybe(0.75) else self.chance.sample(self.others, len(self.others) - 1)

    def node(self, name: str) -> Object:
        return self.nodes[self.names.index(name)]

    def _node(self, number: int) -> Object:
        cpu = self.chance.choice(["4", "8", "8", "16"]) if number else "16"
        node = node_manifest(f"{self.name}-n{number}", "192.0.2.50", RELEASES["current"], cpu=cpu)
        node["metadata"]["labels"] |= {"case": self.name, ZONE: f"{self.name}-z{self.chance.randrange(3)}"}
        return node

    def _workload(self, name: str, kind: str, fewest: int, most: int) -> Workload:
        requests = {"cpu": self.chance.choice(["100m", "250m", "500m", "1", "1500m"]), "memory": "1Gi"}
        spec = {"podManagementPolicy": "Parallel"} if kind == "StatefulSet" and self.maybe(0.5) else {}
        return Workload(name, kind, self.chance.randint(fewest, most), requests, name, spec=spec)

    def _tolerable_limit(self, workload: Workload) -> Object:
        """One that lets a pod go while all are healthy."""
        limits: list[Object] = [{"minAvailable": workload.replicas - 1}] * 2
        if workload.kind in ("Deployment", "StatefulSet"):
            limits += [{"maxUnavailable": 1}] * 3 + [{"maxUnavailable": self.chance.choice(["10%", "34%", 2])}]
            limits += [{"minAvailable": "50%"}] * (workload.replicas > 1)
        return self.chance.choice(limits)

    def _budget(self, workload: Workload, limit: Object) -> Object:
        expression = {"key": "group", "operator": "In", "values": [workload.group, "nothing"]}
        selector = {"matchLabels": {"group": workload.group}} if self.maybe(0.7) else {"matchExpressions": [expression]}
        policy = {"unhealthyPodEvictionPolicy": "AlwaysAllow"} if self.maybe(0.2) else {}
        spec = {**limit, **policy, "selector": selector}
        return manifest("PodDisruptionBudget", f"{workload.name}-{self.chance.randrange(10**6)}", self.name, spec=spec)

    def set_limit(self, limit: Object) -> None:
        self.budgets[0] = self._budget(self.main, limit)

    def _add_bystander(self, name: str) -> None:
        kind = self.chance.choice(["Deployment"] * 4 + ["StatefulSet", "StatefulSet", "Pod", "DaemonSet", "Job"])
        workload = self._workload(name, kind, 1, 3)
        self.workloads.append(workload)
        if kind in ("Deployment", "StatefulSet") and self.maybe(0.4):
            self.budgets.append(self._budget(workload, self._tolerable_limit(workload)))
        if self.maybe(0.15):
            workload.pod_spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term(name, HOST)]}}
        if self.maybe(0.1):
            workload.pod_spec["topologySpreadConstraints"] = [spread(name, self.chance.choice([HOST, ZONE]), 2)]
        if self.maybe(0.1):
            workload.pod_spec["tolerations"] = [{"operator": "Exists"}]
        if self.maybe(0.2):
            workload.pod_spec["volumes"] = [{"name": "scratch", "emptyDir": {}}]
        if self.maybe(0.08):
            workload.behaviour = self.chance.choice(["crash-loop", "not-ready", "pending"])

    def resident(self, name: str, node: str, requests: dict[str, str], **container: Any) -> Workload:
        """A pod that was on that node before all others."""
        workload = Workload(f"{name}-{node}", "Pod", 1, requests, name, {"nodeName": node}, container)
        self.workloads.insert(0, workload)
        return workload

    def objects(self) -> list[Object]:
        return [*self.extras, *(item for workload in self.workloads for item in self._objects(workload)), *self.budgets]

    def _objects(self, workload: Workload) -> list[Object]:
        labels = {"app": workload.name, "group": workload.group}
        limits = {GPU: workload.requests[GPU]} if GPU in workload.requests else {}
        resources = {"requests": workload.requests, "limits": limits}
        container = {"name": "main", "image": "registry.example.com/app", "resources": resources, **workload.container}
        selector = {"case": self.name, **workload.pod_spec.get("nodeSelector", {})}
        pod_spec = {**workload.pod_spec, "nodeSelector": selector, "containers": [container]}
        metadata = {"labels": labels, "annotations": {BEHAVIOUR: workload.behaviour}}
        if workload.kind == "Pod":
            names = (f"{workload.name}-{number}" for number in range(workload.replicas))
            return [manifest("Pod", name, self.name, metadata, spec=pod_spec) for name in names]
        spec: Object = {"template": {"metadata": metadata, "spec": pod_spec}, **workload.spec}
        if workload.kind == "Job":
            pod_spec["restartPolicy"], spec["parallelism"] = "Never", workload.replicas
        else:
            spec["selector"] = {"matchLabels": labels}
            spec |= {} if workload.kind == "DaemonSet" else {"replicas": workload.replicas}
        return [manifest(workload.kind, workload.name, self.name, spec=spec)]


def term(group: str, key: str) -> Object:
    return {"labelSelector": {"matchLabels": {"group": group}}, "topologyKey": key}


def spread(group: str, key: str, skew: int) -> Object:
    return {**term(group, key), "maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule"}


THEMES: dict[str, Callable[[Case], None]] = {}


def theme(function: Callable[[Case], None]) -> Callable[[Case], None]:
    THEMES[function.__name__] = function
    return function


@theme
def plain(case: Case) -> None:
    case.main.replicas += case.chance.randint(0, 3)


@theme
def strict_budget(case: Case) -> None:
    replicas = case.main.replicas
    limits: list[Object] = [{"maxUnavailable": 0}, {"maxUnavailable": "0%"}, {"minAvailable": replicas}]
    case.set_limit(case.chance.choice([*limits, *({"minAvailable": f"{share}%"} for share in (51, 67, 76, 100))]))


@theme
def sick_pod(case: Case) -> None:
    case.main.replicas += 1
    case.late = case.late[1:]
    case.set_limit({"maxUnavailable": case.chance.choice([1, 1, 1, 2])})
    if case.maybe(0.2):
        case.main.behaviour = "crash-loop"
    else:
        case.falls_sick = ["main"] * case.chance.choice([1, 1, 2])


@theme
def several_budgets(case: Case) -> None:
    selector = case.chance.choice([{}, {"matchLabels": {"app": "main"}}, {"matchLabels": {"app": "other0"}}])
    spec = {"minAvailable": 0, "selector": selector}
    case.budgets.append(manifest("PodDisruptionBudget", "second", case.name, spec=spec))


@theme
def bare_pods(case: Case) -> None:
    case.main.kind, case.main.spec = "Pod", {}
    case.set_limit({"minAvailable": case.chance.randrange(case.main.replicas)})


@theme
def uncomputable_budget(case: Case) -> None:
    case.main.kind, case.main.spec = case.chance.choice(["Pod", "Job"]), {}
    case.set_limit(case.chance.choice([{"maxUnavailable": 1}, {"maxUnavailable": 2}, {"minAvailable": "50%"}]))


@theme
def job(case: Case) -> None:
    case.main.kind, case.main.spec, case.main.replicas = "Job", {"backoffLimit": case.chance.choice([0, 0, 0, 6])}, 2
    case.set_limit({"minAvailable": 1})


def _leave_room(case: Case, resource: str, unit: str, per_pod: int, total: Callable[[Object], int]) -> None:
    case.main.requests[resource] = f"{per_pod}{unit}"
    for name in case.most_others():
        left = case.chance.choice([0, per_pod // 2, per_pod - 1, per_pod - 1, per_pod])
        case.resident("filler", name, {resource: f"{total(case.node(name)) - left}{unit}"})


def _millicores(node: Object) -> int:
    return 1000 * int(node["status"]["allocatable"]["cpu"])


@theme
def little_cpu(case: Case) -> None:
    _leave_room(case, "cpu", "m", case.chance.choice([500, 1000, 2000]), _millicores)


@theme
def little_memory(case: Case) -> None:
    _leave_room(case, "memory", "Gi", case.chance.choice([2, 4, 6]), lambda node: 32)


@theme
def few_gpus(case: Case) -> None:
    case.main.requests[GPU] = "1"
    for name in case.names:
        count = 4 if name in case.targets else case.chance.choice([0, 0, 0, 1, 1, 2])
        case.node(name)["status"]["allocatable"][GPU] = str(count)


@theme
def priority(case: Case) -> None:
    little_cpu(case)
    case.main.pod_spec["priorityClassName"] = "high"
    for workload in case.workloads:
        if workload.group == "filler" and case.maybe(0.6):
            workload.pod_spec["priorityClassName"] = "high"


@theme
def taints(case: Case) -> None:
    for name in case.most_others():
        effect = case.chance.choice(["NoSchedule"] * 8 + ["NoExecute", "PreferNoSchedule"])
        case.node(name)["spec"]["taints"] = [{"key": "dedicated", "value": "db", "effect": effect}]
    if case.maybe(0.3):
        case.main.pod_spec["tolerations"] = [{"key": "dedicated", "value": case.chance.choice(["db", "web", "web"])}]


@theme
def node_selector(case: Case) -> None:
    poor = case.most_others()
    for name in case.names:
        case.node(name)["metadata"]["labels"]["tier"] = "1" if name in poor else "5"
    operator, value = case.chance.choice([("In", "5"), ("NotIn", "1"), ("Gt", "3")])
    terms = [{"matchExpressions": [{"key": "tier", "operator": operator, "values": [value]}]}]
    affinity = {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}
    case.main.pod_spec |= affinity if case.maybe(0.6) else {"nodeSelector": {"tier": "5"}}


@theme
def volumes(case: Case) -> None:
    case.main.kind, case.main.spec = "StatefulSet", {"podManagementPolicy": "Parallel"}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": ""}
    case.main.spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    key = case.chance.choice([HOST, HOST, ZONE])
    for number in range(case.main.replicas):
        home = case.node(case.targets[0] if case.maybe(0.8) else case.chance.choice(case.others))
        where = {"key": key, "operator": "In", "values": [home["metadata"]["labels"][key]]}
        spec = {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": "/mnt/data"},
            "claimRef": {"namespace": case.name, "name": f"data-main-{number}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [where]}]}},
        }
        case.extras.append(manifest("PersistentVolume", f"{case.name}-{number}", spec=spec))


@theme
def affinity(case: Case) -> None:
    case.main.pod_spec["affinity"] = {
        "podAffinity": {REQUIRED: [term("cache", case.chance.choice([HOST, HOST, ZONE]))]}
    }
    for name in sorted(set(case.names) - set(case.most_others())):
        case.resident("cache", name, {"cpu": "100m"})


@theme
def anti_affinity(case: Case) -> None:
    stated_by_main = case.maybe(0.5)
    if stated_by_main:
        case.main.pod_spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term("noisy", HOST)]}}
    for name in case.most_others():
        noisy = case.resident("noisy", name, {"cpu": "100m"})
        noisy.pod_spec |= {} if stated_by_main else {"affinity": {"podAntiAffinity": {REQUIRED: [term("main", HOST)]}}}


@theme
def spreading(case: Case) -> None:
    constraint = spread("main", case.chance.choice([HOST, HOST, HOST, ZONE]), case.chance.choice([1, 1, 1, 2]))
    constraint |= {"nodeTaintsPolicy": "Honor"} if case.maybe(0.2) else {}
    case.main.pod_spec["topologySpreadConstraints"] = [constraint]
    case.main.replicas, case.main.requests["cpu"] = 2 * len(case.names) + case.chance.randint(-1, 1), "100m"
    case.set_limit({"maxUnavailable": 1})


def _port(number: int, protocol: str = "TCP") -> Object:
    return {"ports": [{"containerPort": number, "hostPort": number, "protocol": protocol}]}


@theme
def host_ports(case: Case) -> None:
    """Two workloads under one budget, since two pods with one port cannot share the drained node."""
    case.main.kind, case.main.spec, case.main.replicas, case.main.container = "Deployment", {}, 1, _port(80)
    case.workloads.append(Workload("secure", "Deployment", 1, {"cpu": "100m"}, "main", container=_port(443)))
    case.late = case.others
    case.set_limit({"maxUnavailable": 1})
    for name in case.most_others():
        protocol = "UDP" if case.maybe(0.1) else "TCP"
        case.resident(
            "router", name, {"cpu": "100m"}, ports=_port(80, protocol)["ports"] + _port(443, protocol)["ports"]
        )


@theme
def cordons(case: Case) -> None:
    case.cordoned = case.most_others()


@theme
def ordered_start(case: Case) -> None:
    case.main.kind, case.main.spec, case.main.replicas = "StatefulSet", {}, case.chance.randint(3, 4)
    home = case.chance.choice(case.others)
    # Its first pod is kept away from the drained node by a volume, and then falls sick.
    replicas = case.main.replicas
    volumes(case)
    del case.main.spec["podManagementPolicy"]
    for number, volume in enumerate(case.extras[-replicas:]):
        where = {"key": "case", "operator": "In", "values": [case.name]}
        where = where if number else {"key": HOST, "operator": "In", "values": [home]}
        volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"] = [{"matchExpressions": [where]}]
    case.late = [name for name in case.others if name != home]
    case.node(home)["spec"]["taints"] = [{"key": "spare", "effect": "PreferNoSchedule"}]
    case.falls_sick = ["main-0"] if case.maybe(0.8) else []
    case.set_limit({"maxUnavailable": 2})


@theme
def quota(case: Case) -> None:
    pods = sum(len(case.names) if workload.kind == "DaemonSet" else workload.replicas for workload in case.workloads)
    hard = {"pods": str(case.chance.choice([0, 1, 1, pods, pods + 1]))}
    case.later.append(manifest("ResourceQuota", "pods", case.name, spec={"hard": hard}))


@theme
def lost_account(case: Case) -> None:
    """The workload's service account is deleted and a replica added, which admission then refuses."""
    case.main.kind, case.main.spec, case.main.pod_spec["serviceAccountName"] = "Deployment", {}, "main"
    case.extras.append(manifest("ServiceAccount", "main", case.name))
    case.loses_account = True
    case.set_limit({"maxUnavailable": case.chance.choice([1, 2])})


@theme
def dead_node(case: Case) -> None:
    case.not_ready = case.targets[:1] if case.maybe(0.7) else case.others[:1]


# Themes that seldom hang get two turns, so that each kind of blocker is met often enough.
ROTATION = [*THEMES, "spreading", "host_ports", "ordered_start", "taints", "affinity"]


def theme_of(seed: int) -> str:
    return ROTATION[seed % len(ROTATION)]
