"""The part of the kubelet that runs and ends pods, for every Ready node.

A pod runs and is Ready, unless its annotation `lab/behaviour` says `crash-loop`, `not-ready`, `pending`, `succeed`
or `fail`. The annotation may change while it runs. An image from `missing.example.com` cannot be pulled.
On a node with the annotation `lab/one-share-only`, the device plugin has failRequestsGreaterThanOne.
"""

from __future__ import annotations

from lab.api import Object, timestamp
from lab.standins import workloads
from lab.standins.base import StandIn, condition, is_ready, name_of

BEHAVIOUR = "lab/behaviour"


def _status(pod: Object, phase: str, ready: bool, state: Object, restarts: int = 0) -> Object:
    containers = [
        {"name": c["name"], "image": c["image"], "ready": ready, "restartCount": restarts, "state": state}
        for c in pod["spec"]["containers"]
    ]
    conditions = [condition("PodScheduled", True), condition("ContainersReady", ready), condition("Ready", ready)]
    return {"phase": phase, "startTime": timestamp(), "conditions": conditions, "containerStatuses": containers}


def _ended(pod: Object, exit_code: int) -> Object:
    state = {"terminated": {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed"}}
    return _status(pod, "Failed" if exit_code else "Succeeded", False, state)


class Pods(StandIn):
    kinds = ("Node", "Pod")

    def reconcile(self) -> None:
        for node in filter(is_ready, self.view.all("Node")):
            if self.has_changed(name_of(node), pods := self.view.pods_on(name_of(node))):
                self._run(pods, node)

    def _run(self, pods: list[Object], node: Object) -> None:
        for pod in pods:
            awaits_claims = pod["status"]["phase"] == "Pending" and workloads.awaits_claims(self, pod)
            if not self.has_changed(pod["metadata"]["uid"], pod, awaits_claims):
                continue
            if pod["metadata"].get("deletionTimestamp"):
                with self.tolerating_races():
                    self.api.delete(pod, gracePeriodSeconds=0, preconditions={"uid": pod["metadata"]["uid"]})
            elif pod["status"]["phase"] not in ("Succeeded", "Failed"):
                self.update_status(pod, self._status_of(pod, node, awaits_claims))

    def _status_of(self, pod: Object, node: Object, awaits_claims: bool) -> Object:
        behaviour = pod["metadata"].get("annotations", {}).get(BEHAVIOUR)
        image = pod["spec"]["containers"][0]["image"]
        if image.startswith("missing.example.com/"):
            waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}": manifest unknown'}
            return _status(pod, "Pending", False, {"waiting": waiting})
        if "lab/one-share-only" in node["metadata"].get("annotations", {}) and workloads.whole_gpus(pod) > 1:
            message = "Allocate failed due to request for 'nvidia.com/gpu' too large: maximum request size is 1"
            return {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message}
        if behaviour == "pending" or awaits_claims:
            return _status(pod, "Pending", False, {"waiting": {"reason": "ContainerCreating"}})
        if behaviour == "crash-loop":
            return _status(pod, "Running", False, {"waiting": {"reason": "CrashLoopBackOff"}}, restarts=7)
        if behaviour in ("succeed", "fail"):
            return _ended(pod, int(behaviour == "fail"))
        if (exit_code := workloads.run(self, pod, node)) is not None:
            return _ended(pod, exit_code)
        return _status(pod, "Running", behaviour != "not-ready", {"running": {"startedAt": timestamp()}})
