"""Why a pod is not running, in words."""

from __future__ import annotations

from dataclasses import dataclass

from .client import ApiError, Cluster
from .kinds import POD, Object
from .log_errors import quote, read_lines
from .objects import dig, name_of
from .redaction import Redactor

STARTING = ("ContainerCreating", "PodInitializing")


@dataclass(frozen=True)
class Trouble:
    reason: str
    message: str = ""
    container: str | None = None
    restarts: int = 0

    def __str__(self) -> str:
        return f"{self.reason} ({self.message})" if self.message else self.reason


def trouble_of(pod: Object) -> Trouble | None:
    """None for a pod that runs or is simply on its way."""
    status = pod.get("status") or {}
    for container in [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]:
        waiting = dig(container, "state", "waiting", default={})
        if waiting.get("reason") not in (None, *STARTING):
            restarts = container.get("restartCount", 0)
            return Trouble(waiting["reason"], waiting.get("message", ""), container["name"], restarts)
    for condition in status.get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return Trouble(condition.get("reason", "Unschedulable"), condition.get("message", ""))
    return Trouble(status["reason"], status.get("message", "")) if status.get("reason") else None


def read_log(
    cluster: Cluster, pod: Object, container: str | None = None, lines: int = 200, previous: bool = False
) -> str:
    path = f"{POD.path(name_of(pod), pod['metadata']['namespace'])}/log"
    query = {"container": container, "tailLines": lines, "limitBytes": 1 << 20, "previous": previous or None}
    return cluster.text(path, query, retry=False)


def log_tail(cluster: Cluster, pod: Object, container: str | None) -> str:
    """The lines near its end that look like its error."""
    redactor = Redactor()
    redactor.study(pod)
    try:
        return quote(read_lines(redactor.text(read_log(cluster, pod, container))))
    except ApiError as error:
        return f"unknown ({error})"
