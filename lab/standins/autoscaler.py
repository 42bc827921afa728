"""The cluster autoscaler and its operator. Of a pod's requests it weighs only extended resources, such as GPUs.

As in the real ones:
- Nothing scales without the ClusterAutoscaler `default`, or to reach a minimum, or where minimum and maximum are equal.
- A new node is pictured from a working node of the set. Failing that it has only the template's labels and taints and
  the annotations' sizes, and its GPUs count as nvidia.com/gpu.
- A node with the label cluster-api/accelerator is still starting until it offers a GPU. Without it, more are added.
- The operator copies the provider's size annotations to their newer names once, and never updates the copies.
An idle node goes after the ClusterAutoscaler's `scaleDown.unneededTime`, which a test gives in seconds, such as `1s`.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

from lab.api import Object, timestamp
from lab.clouds import NAMESPACE, PREFIX
from lab.standins.base import StandIn, is_ready, labels_of, name_of
from lab.standins.machine_api import DELETE_FIRST, annotations_of, is_daemon, members, node_name_of
from lab.standins.rendering import selects

MINIMUM, MAXIMUM = (f"{PREFIX}cluster-api-autoscaler-node-group-{end}-size" for end in ("min", "max"))
OWNER, FINALIZER = "autoscaling.openshift.io/machineautoscaler", "machinetarget.autoscaling.openshift.io"
CAPACITY, ACCELERATOR = "capacity.cluster-autoscaler.kubernetes.io/", "cluster-api/accelerator"
KEEP_NODE, GPU = "cluster-autoscaler.kubernetes.io/scale-down-disabled", "nvidia.com/gpu"
NEWER_NAMES = {"vCPU": "cpu", "memoryMb": "memory", "GPU": "gpu-count"}


def _extended(resources: Object) -> Counter[str]:
    return Counter({name: int(amount) for name, amount in resources.items() if "/" in name})


def _requests(pod: Object) -> Counter[str]:
    return sum((_extended(c.get("resources", {}).get("requests", {})) for c in pod["spec"]["containers"]), Counter())


def _tolerates(toleration: Object, taint: Object) -> bool:
    has_value = toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", "")
    return has_value and all(toleration.get(part) in (None, "", taint[part]) for part in ("key", "effect"))


@dataclass
class Room:
    """A node, real or pictured, and what is free on it."""

    labels: dict[str, str]
    taints: list[Object]
    free: Counter[str]

    def take(self, pod: Object) -> bool:
        spec = pod["spec"]
        affinity = spec.get("affinity", {}).get("nodeAffinity", {})
        terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [{}])
        barring = [taint for taint in self.taints if taint["effect"] != "PreferNoSchedule"]
        fits = (
            spec.get("nodeSelector", {}).items() <= self.labels.items()
            and any(selects(term, self.labels) for term in terms)
            and all(any(_tolerates(given, taint) for given in spec.get("tolerations", [])) for taint in barring)
            and _requests(pod) <= self.free
        )
        if fits:
            self.free = self.free - _requests(pod)
        return fits


def _offered(node: Object) -> Counter[str]:
    return +_extended(node["status"]["allocatable"])


def _has_started(node: Object) -> bool:
    return is_ready(node) and (ACCELERATOR not in labels_of(node) or GPU in _offered(node))


def _is_unschedulable(pod: Object) -> bool:
    reasons = [entry.get("reason") for entry in pod["status"].get("conditions", [])]
    return "Unschedulable" in reasons and not pod["spec"].get("nodeName") and not is_daemon(pod)


def _seconds(duration: str) -> float:
    return sum(float(n) * {"s": 1, "m": 60, "h": 3600}[unit] for n, unit in re.findall(r"([\d.]+)([smh])", duration))


class Autoscaler(StandIn):
    kinds = ("ClusterAutoscaler", "Machine", "MachineAutoscaler", "MachineSet", "Node", "Pod")

    def prepare(self) -> None:
        self._busy_rounds: Counter[str] = Counter()  # by node

    def reconcile(self) -> None:
        for limits in self.view.all("MachineAutoscaler", NAMESPACE):
            self._hand_on(limits)
        if not (autoscaler := self.view.get("ClusterAutoscaler", "default")):
            return
        spec = autoscaler.get("spec", {})
        groups = [item for item in self.view.all("MachineSet") if self._range(item)[0] < self._range(item)[1]]
        if not self._scale_up(groups, spec.get("resourceLimits", {})):
            scale_down = spec.get("scaleDown", {"enabled": True})
            for group in groups if scale_down["enabled"] else ():
                self._scale_down(group, _seconds(scale_down.get("unneededTime", "10m")))

    def _hand_on(self, limits: Object) -> None:
        """The operator's part: a MachineAutoscaler's range becomes annotations of its MachineSet."""
        spec, owner = limits["spec"], f"{NAMESPACE}/{name_of(limits)}"
        target = self.view.get("MachineSet", spec["scaleTargetRef"]["name"], NAMESPACE)
        present = annotations_of(target) if target else {}
        if "deletionTimestamp" in limits["metadata"]:
            if target:
                self.api.patch(target, {"metadata": {"annotations": dict.fromkeys((MINIMUM, MAXIMUM, OWNER))}})
            self.update(limits, {"metadata": {"finalizers": []}})
        elif target and present.get(OWNER, owner) == owner:
            self.update(limits, {"metadata": {"finalizers": [FINALIZER]}})
            wanted = {MINIMUM: str(spec["minReplicas"]), MAXIMUM: str(spec["maxReplicas"]), OWNER: owner}
            if not wanted.items() <= present.items() and self.is_current(limits):
                copies = {CAPACITY + new: present.get(PREFIX + old) for old, new in NEWER_NAMES.items()}
                wanted |= {key: value for key, value in copies.items() if value and key not in present}
                self.update(target, {"metadata": {"annotations": wanted}})

    def _range(self, group: Object) -> tuple[int, int]:
        return int(annotations_of(group).get(MINIMUM, 0)), int(annotations_of(group).get(MAXIMUM, 0))

    def _started(self, group: Object) -> list[tuple[Object, Object]]:
        pairs = [(m, self.view.get("Node", node_name_of(m))) for m in members(group, self.view.all("Machine"))]
        return [(machine, node) for machine, node in pairs if node and _has_started(node)]

    def _new_node(self, group: Object) -> Room | None:
        for _machine, node in self._started(group):
            if _offered(node) and not node["spec"].get("unschedulable"):
                return Room(labels_of(node), node["spec"].get("taints", []), _offered(node))
        given, template = annotations_of(group), group["spec"]["template"]["spec"]
        sizes = {new: given.get(CAPACITY + new) or given.get(PREFIX + old) for old, new in NEWER_NAMES.items()}
        if not (sizes["cpu"] and sizes["memory"]):
            return None
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
        labels |= template.get("metadata", {}).get("labels", {})
        labels |= dict(pair.split("=", 1) for pair in given.get(f"{CAPACITY}labels", "").split(",") if "=" in pair)
        taints = re.findall(r"([^,=]+)=([^,:]*):(\w+)", given.get(f"{CAPACITY}taints", ""))
        more = [{"key": key, "value": value, "effect": effect} for key, value, effect in taints]
        return Room(labels, template.get("taints", []) + more, Counter({GPU: int(sizes["gpu-count"] or 0)}))

    def _scale_up(self, groups: list[Object], limits: Object) -> bool:
        """Adds a node for the first pod that fits neither a present nor a coming one."""
        pending = list(filter(_is_unschedulable, self.view.all("Pod")))
        if not pending:
            return False
        # Counted before the nodes are read, so that a node that starts meanwhile is counted twice rather than never.
        coming = [group for group in groups for _ in range(group["spec"]["replicas"] - len(self._started(group)))]
        rooms = [room for room in map(self._new_node, coming) if room]
        for node in self.view.all("Node"):
            if _has_started(node) and not node["spec"].get("unschedulable"):
                running = [p for p in self._pods_on(node) if name_of(p) not in map(name_of, pending)]
                free = _offered(node) - sum(map(_requests, running), Counter())
                rooms.append(Room(labels_of(node), node["spec"].get("taints", []), free))
        for pod in (pod for pod in pending if not any(room.take(pod) for room in rooms)):
            for group in groups:
                room = self._new_node(group)
                if room and self._may_grow(group, room, limits, len(coming)) and room.take(pod):
                    self.update(group, {"spec": {"replicas": group["spec"]["replicas"] + 1}})
                    return True
        return False

    def _may_grow(self, group: Object, room: Room, limits: Object, coming: int) -> bool:
        nodes, kind = self.view.all("Node"), room.labels.get(ACCELERATOR)
        gpus = room.free[GPU] + sum(_offered(node)[GPU] for node in nodes if labels_of(node).get(ACCELERATOR) == kind)
        return (
            group["spec"]["replicas"] < self._range(group)[1]
            and not 0 < limits.get("maxNodesTotal", 0) <= len(nodes) + coming
            and all(gpus <= limit["max"] for limit in limits.get("gpus", []) if limit["type"] == kind)
        )

    def _pods_on(self, node: Object) -> list[Object]:
        pods = self.view.pods_on(name_of(node))
        return [pod for pod in pods if not is_daemon(pod) and pod["status"]["phase"] not in ("Succeeded", "Failed")]

    def _scale_down(self, group: Object, seconds: float) -> None:
        for machine, node in self._started(group):
            name = name_of(node)
            if self._pods_on(node) or annotations_of(node).get(KEEP_NODE) == "true":
                self._busy_rounds[name] += 1
            elif (
                self.after(seconds, (node["metadata"]["uid"], self._busy_rounds[name]))
                and group["spec"]["replicas"] > self._range(group)[0]
                and self.is_current(group)
                and self.is_current(machine)
                and self._is_settled(group)
            ):
                self.api.patch(machine, {"metadata": {"annotations": {DELETE_FIRST: timestamp()}}})
                self.update(group, {"spec": {"replicas": group["spec"]["replicas"] - 1}})
                return

    def _is_settled(self, group: Object) -> bool:
        return bool(len(members(group, self.api.list("Machine"))) == group["spec"]["replicas"])
