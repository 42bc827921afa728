"""The cluster as the rules see it. Each list and each log is read once, and only if a rule asks for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from ..kube.client import ApiError, Cluster
from ..kube.kinds import CSV, POD, Kind, Object
from ..kube.objects import dig, full_name, is_ready, name_of
from ..kube.pod_state import read_log
from ..olm.installed import ORIGINALS
from ..proof.node_gpus import offering_of
from ..tenancy.site import Site

# Enough of an error's text for any rule, and little enough for every pattern to be quick.
LONGEST_LINE = 2000


def container_statuses(pod: Object) -> list[Object]:
    return [
        *dig(pod, "status", "initContainerStatuses", default=()),
        *dig(pod, "status", "containerStatuses", default=()),
    ]


class Scene:
    def __init__(self, cluster: Cluster, names: Sequence[str]) -> None:
        """Without names, all nodes that show a GPU are meant."""
        self.cluster, self.site = cluster, Site.read(cluster)
        self.names = list(names or self.site.vendors)
        self.nodes = [self.site.nodes[name] for name in self.names if name in self.site.nodes]
        self.unread_logs: dict[str, str] = {}
        self._lists: dict[tuple[Kind, str | None], list[Object]] = {}
        self._logs: dict[tuple[str, str], str] = {}

    def all(self, kind: Kind, namespace: str | None = None) -> list[Object]:
        if (kind, namespace) not in self._lists:
            selector = ORIGINALS if kind == CSV else None
            self._lists[kind, namespace] = list(self.cluster.items(kind, namespace, labelSelector=selector))
        return self._lists[kind, namespace]

    def in_stack(self, kind: Kind) -> list[Object]:
        return [item for namespace in sorted(self.site.stack_namespaces) for item in self.all(kind, namespace)]

    def nodes_of(self, vendor: str) -> list[Object]:
        return [node for node in self.nodes if self.site.vendors.get(name_of(node)) == vendor]

    def pods_on(self, node: str) -> list[Object]:
        """Those of the GPU stack."""
        return [pod for pod in self.in_stack(POD) if pod["spec"].get("nodeName") == node]

    def lacks_driver(self, node: str) -> bool:
        return not offering_of(self.site.nodes[node]).allocatable

    @cached_property
    def tenant_pods(self) -> list[Object]:
        pods = (
            pod
            for node in self.nodes
            for pod in self.cluster.items(POD, fieldSelector=f"spec.nodeName={name_of(node)}")
        )
        return [pod for pod in pods if pod["metadata"]["namespace"] not in self.site.stack_namespaces]

    @cached_property
    def troubled_pods(self) -> list[Object]:
        own = (pod for pod in self.in_stack(POD) if pod["spec"].get("nodeName") in self.names)
        return [pod for pod in own if not is_ready(pod) and dig(pod, "status", "phase") != "Succeeded"]

    def log(self, pod: Object, container: str) -> str:
        """Between two restarts the present log can be empty, so the previous one comes first."""
        key = (full_name(pod), container)
        if key not in self._logs:
            restarted = any(s["name"] == container and s.get("restartCount") for s in container_statuses(pod))
            parts = []
            for previous in (True, False) if restarted else (False,):
                try:
                    parts.append(read_log(self.cluster, pod, container, previous=previous))
                except ApiError as error:
                    # 400: the container has not started, so there is no log.
                    if error.status not in (400, 404) and not previous:
                        self.unread_logs[full_name(pod)] = str(error)
            self._logs[key] = "\n".join(dict.fromkeys(parts))
        return self._logs[key]

    def words_of(self, pod: Object) -> Iterator[str]:
        """What its status says, and then its unready containers' logs, the latest lines first."""
        unready = [status for status in container_statuses(pod) if not status.get("ready")]
        states = [pod.get("status") or {}, *(state for s in unready for state in (s.get("state") or {}).values())]
        for state in states:
            if said := ": ".join(filter(None, (state.get("reason"), state.get("message")))):
                yield said[:LONGEST_LINE]
        for name in [status["name"] for status in unready] or [c["name"] for c in pod["spec"]["containers"]]:
            yield from (line[:LONGEST_LINE] for line in reversed(self.log(pod, name).splitlines()))
