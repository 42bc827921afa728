"""The cluster as the rules see it. Each list and each log is read once, and only if a rule asks for it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

from ...gpu.catalogue import SHIPPED_MODELS, Catalogue
from ...gpu.node_labels import possible_gpu_labels
from ...gpu.node_reader import read_gpu_node
from ...kube.client import ApiError, Cluster
from ...kube.kinds import CSV, POD, Kind, Object
from ...kube.objects import containers_of, dig, full_name, is_ready, name_of
from ...kube.pod_state import read_log
from ...kube.redaction import Redactor
from ...stack.nvidia.labels import opts_out
from ...stack.tenancy.gpu_stack import GpuStack, serves_vms

# Longer lines are cut, so that the rules' patterns stay fast.
MAX_LINE_LENGTH = 2000
SHARED_NAMESPACE, STACK_PREFIXES = "openshift-operators", ("nfd", "nvidia", "gpu-", "amd", "kmm")


def is_fatal(error: ApiError) -> bool:
    """Without valid credentials or a reachable server, every other read would fail too."""
    return error.status in (0, 401)


def _container_statuses(pod: Object) -> list[Object]:
    return [
        *dig(pod, "status", "initContainerStatuses", default=()),
        *dig(pod, "status", "containerStatuses", default=()),
    ]


class Snapshot:
    def __init__(self, cluster: Cluster, names: Sequence[str], catalogue: Catalogue = SHIPPED_MODELS) -> None:
        """Without names, it covers all nodes that show a GPU."""
        self.cluster, self.stack, self.catalogue = cluster, GpuStack.read(cluster), catalogue
        self.names = list(names or filter(self._should_offer_gpus, self.stack.nodes))
        self.nodes = [self.stack.nodes[name] for name in self.names if name in self.stack.nodes]
        self.unread_logs: dict[str, str] = {}
        self._lists: dict[tuple[Kind, str | None], list[Object]] = {}
        self._logs: dict[tuple[str, str], str] = {}

    def _should_offer_gpus(self, name: str) -> bool:
        node = self.stack.nodes[name]
        shows_gpu = name in self.stack.vendors or possible_gpu_labels(node, is_expected=False, catalogue=self.catalogue)
        return bool(shows_gpu) and not (serves_vms(node) or opts_out(node))

    def all(self, kind: Kind, namespace: str | None = None) -> list[Object]:
        if kind == CSV:
            return [csv for csv in self.stack.csvs if namespace in (None, csv["metadata"]["namespace"])]
        if (kind, namespace) not in self._lists:
            self._lists[kind, namespace] = list(self.cluster.items(kind, namespace))
        return self._lists[kind, namespace]

    def in_stack(self, kind: Kind) -> list[Object]:
        return [item for namespace in sorted(self.stack.namespaces) for item in self.all(kind, namespace)]

    def nodes_of(self, vendor: str) -> list[Object]:
        return [node for node in self.nodes if self.stack.vendors.get(name_of(node)) == vendor]

    def offers_no_gpu(self, node: str) -> bool:
        return node not in self.stack.nodes or not read_gpu_node(self.stack.nodes[node]).allocatable

    @cached_property
    def redactor(self) -> Redactor:
        """Known secrets are collected first, or a pattern could remove half of one and leave the rest."""
        redactor = Redactor([(self.cluster.connection.authorization() or "").rpartition(" ")[2]])
        redactor.study(self.stack.policy)
        try:
            redactor.study(self.in_stack(POD))
        except ApiError as error:
            # Where the pods cannot be listed, no log is read either.
            if is_fatal(error):
                raise
        return redactor

    @cached_property
    def tenant_pods(self) -> list[Object]:
        pods = (
            pod
            for node in self.nodes
            for pod in self.cluster.items(POD, fieldSelector=f"spec.nodeName={name_of(node)}")
        )
        return [pod for pod in pods if pod["metadata"]["namespace"] not in self.stack.namespaces]

    @cached_property
    def failing_pods(self) -> list[Object]:
        own = (pod for pod in self.in_stack(POD) if pod["spec"].get("nodeName") in self.names)
        return [pod for pod in own if self._is_failing(pod)]

    def _is_failing(self, pod: Object) -> bool:
        phase, containers = dig(pod, "status", "phase"), dig(pod, "status", "containerStatuses", default=())
        if is_ready(pod) or phase == "Succeeded" or (containers and all(status.get("ready") for status in containers)):
            return False
        # A pod that failed long ago lingers, and every cluster-wide operator shares this namespace.
        if pod["metadata"]["namespace"] == SHARED_NAMESPACE and not name_of(pod).startswith(STACK_PREFIXES):
            return False
        return phase != "Failed" or self.offers_no_gpu(pod["spec"]["nodeName"])

    def log(self, pod: Object, container: str) -> str:
        """Between two restarts the present log can be empty, so the previous one comes first.

        Keys are taken out while the log is whole: a single line of one looks like nothing.
        """
        key = (full_name(pod), container)
        if key not in self._logs:
            restarted = any(s["name"] == container and s.get("restartCount") for s in _container_statuses(pod))
            parts = []
            for previous in (True, False) if restarted else (False,):
                try:
                    parts.append(read_log(self.cluster, pod, container, previous=previous))
                except ApiError as error:
                    # 400: the container has not started, so there is no log.
                    if error.status not in (400, 404) and not previous:
                        self.unread_logs[full_name(pod)] = str(error)
            self._logs[key] = "\n".join(map(self.redactor.text, dict.fromkeys(parts)))
        return self._logs[key]

    def messages_of(self, pod: Object) -> Iterator[str]:
        """The messages in its status, then its unready containers' logs, the latest lines first."""
        unready = [status for status in _container_statuses(pod) if not status.get("ready")]
        images = {c["name"]: c.get("image", "") for c in containers_of(pod)}
        states = [(pod.get("status") or {}, "")]
        for status, key in itertools.product(unready, ("state", "lastState")):
            states += [(state, images.get(status["name"], "")) for state in (status.get(key) or {}).values()]
        for state, image in states:
            said = ": ".join(filter(None, (state.get("reason"), state.get("message"))))
            said += f" ({image})" if "Image" in state.get("reason", "") and image not in said else ""
            yield from (line[:MAX_LINE_LENGTH] for line in self.redactor.text(said).splitlines())
        for name in [status["name"] for status in unready] or [c["name"] for c in pod["spec"]["containers"]]:
            yield from (line[:MAX_LINE_LENGTH] for line in reversed(self.log(pod, name).splitlines()))
