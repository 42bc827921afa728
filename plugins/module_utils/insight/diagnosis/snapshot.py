"""The cluster as the rules see it, live or stored. Each list and each log is read once, and only if a rule asks."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ...cluster.operators import OPERATOR_OF_VENDOR, USUAL_NAMESPACES, VENDOR_OF_PACKAGE
from ...gpu.catalogue import SHIPPED_MODELS, Catalogue
from ...gpu.dra import NVIDIA_GPU, DraGpus
from ...gpu.node_labels import possible_gpu_labels
from ...gpu.node_reader import read_gpu_node
from ...kube.client import ApiError, Cluster
from ...kube.dra.reader import Dra
from ...kube.kinds import CSV, DEVICE_CLASS, DEVICE_CONFIG, EVENT, NFD_INSTANCE, NODE, POD, RESOURCE_SLICE, Kind, Object
from ...kube.objects import dig, full_name, labels_of, name_of, node_of
from ...kube.pod_state import read_log
from ...kube.redaction import Redactor
from ...stack.dra import runs_amd_dra_driver
from ...stack.nvidia.labels import opts_out
from ...stack.tenancy.gpu_stack import OLD_OPERAND_NAMESPACE, GpuStack, serves_vms
from .events import is_current, last_seen
from .parts import BUILD, is_of_stack, part_of
from .stored.cluster import StoredCluster
from .times import seconds_of

# A failed build prints hundreds of lines after its first error.
LOG_LINES = 1000
# Where Helm and older releases put the same parts, and where the NIC's driver runs.
OTHER_NAMESPACES = (
    *(OLD_OPERAND_NAMESPACE, "gpu-operator", "kube-amd-gpu", "node-feature-discovery", "nvidia-network-operator"),
    *("kmm-operator-system", "nvidia-dra-driver-gpu", "dra-driver-nvidia-gpu"),
)


class Listed(NamedTuple):
    """What a list gave before it ended or failed."""

    items: list[Object]
    error: ApiError | None


def is_fatal(error: ApiError) -> bool:
    """Without valid credentials or a reachable server, every other read would fail too."""
    return error.status in (0, 401)


class Snapshot:
    def __init__(self, cluster: Cluster, names: Sequence[str], catalogue: Catalogue = SHIPPED_MODELS) -> None:
        """Without names, it covers all nodes that show a GPU."""
        self.cluster, self.catalogue = cluster, catalogue
        self.stored = cluster if isinstance(cluster, StoredCluster) else None
        self.now = self.stored.layout.time if self.stored else time.time()
        self.stack = GpuStack.read(self.stored.as_if_whole() if self.stored else cluster)
        self.stack = replace(self.stack, dra=DraGpus(Dra(self._dra_list)))
        # By the object that could not be read, the error.
        self.gaps: dict[str, ApiError] = {}
        self.lists: dict[tuple[Kind, str | None, str | None], Listed] = {}
        if not self.stored:
            self.lists[CSV, None, None] = Listed(self.stack.csvs, None)
        self._all_pods: dict[str, Listed] = {}
        self.logs: dict[tuple[str, str, bool], str | ApiError] = {}
        self.names = list(names or (self.stored and self.stored.layout.names) or self._gpu_nodes())
        self.nodes = [self.stack.nodes[name] for name in self.names if name in self.stack.nodes]

    def _gpu_nodes(self) -> list[str]:
        if self.stored and not self.stack.nodes:
            self.held(NODE)
            operands = (pod for pod in self.held(POD, is_needed=False) if part_of(pod).is_operand)
            on_node = (node_of(pod) for pod in operands if part_of(pod).vendor and part_of(pod) != BUILD)
            return sorted({name for name in on_node if name})
        return list(filter(self._should_offer_gpus, self.stack.nodes))

    def _should_offer_gpus(self, name: str) -> bool:
        node = self.stack.nodes[name]
        shows_gpu = name in self.stack.vendors or possible_gpu_labels(node, is_expected=False, catalogue=self.catalogue)
        return bool(shows_gpu) and not (serves_vms(node) or opts_out(node))

    def age(self, *times: object) -> float:
        """Seconds since the first of these times that is given, at the moment of the snapshot. 0 if none is."""
        return self.now - next(filter(None, map(seconds_of, times)), self.now)

    def is_recent(self, seconds: float, *times: object) -> bool:
        """Whether any of these times is within that many seconds. A time that is not given shows nothing."""
        return any(self.now - own < seconds for own in filter(None, map(seconds_of, times)))

    def _read(self, kind: Kind, namespace: str | None, **selectors: str | None) -> Listed:
        items: list[Object] = []
        try:
            items.extend(self.cluster.items(kind, namespace, **selectors))
        except ApiError as error:
            if is_fatal(error):
                raise
            return Listed(items, error)
        return Listed(items, None)

    def _listed(self, kind: Kind, namespace: str | None, labels: str | None = None) -> Listed:
        whole = self.lists.get((kind, None, None))
        if namespace and not labels and whole and not whole.error:
            return Listed([item for item in whole.items if item["metadata"].get("namespace") == namespace], None)
        if (key := (kind, namespace, labels)) not in self.lists:
            self.lists[key] = self._read(kind, namespace, labelSelector=labels)
        return self.lists[key]

    def all(self, kind: Kind, namespace: str | None = None) -> list[Object]:
        """The whole list. If it cannot be read, the error makes the rule that asked `unknown`."""
        items, error = self._listed(kind, namespace)
        if error:
            raise error
        return items

    def held(
        self, kind: Kind, namespace: str | None = None, labels: str | None = None, is_needed: bool = True
    ) -> list[Object]:
        """What can be read of the list, for a rule that concludes nothing from an absence."""
        items, error = self._listed(kind, namespace, labels)
        if error and is_needed:
            self.gaps[f"the {kind.plural}" + (f" of {namespace}" if namespace else "")] = error
        return items

    def _dra_list(self, kind: Kind) -> list[Object]:
        """A list that cannot be read is a gap only where an operator is set up for DRA."""
        configs = self.held(DEVICE_CONFIG, is_needed=False) if "amd" in self.stack.vendors.values() else []
        is_set_up = self.stack.gpu_cluster or any(runs_amd_dra_driver(own.get("spec")) for own in configs)
        return self.held(kind, is_needed=bool(is_set_up) and kind == RESOURCE_SLICE)

    @cached_property
    def has_nvidia_dra(self) -> bool:
        """Whether NVIDIA's DRA driver is installed, by the operator or apart from it."""
        return bool(self.stack.gpu_cluster) or NVIDIA_GPU in map(name_of, self._dra_list(DEVICE_CLASS))

    def has_none(self, kind: Kind) -> bool:
        """Whether it is known that there is no such object."""
        return not any(self._listed(kind, None))

    @cached_property
    def vendors(self) -> set[str]:
        return {self.stack.vendors[name] for name in self.names if name in self.stack.vendors}

    @cached_property
    def namespaces(self) -> dict[str, bool]:
        """Those of the GPU stack, each with whether these nodes are known to depend on it."""
        installed = {**USUAL_NAMESPACES, **{name: own.namespace for name, own in self.stack.operators.items()}}
        installed[OPERATOR_OF_VENDOR["nvidia"]] = self.stack.operand_namespace
        needed = {own for name, own in installed.items() if VENDOR_OF_PACKAGE.get(name) in (None, *self.vendors)}
        resources = [item for kind in (DEVICE_CONFIG, NFD_INSTANCE) for item in self.held(kind, is_needed=False)]
        others = [own for own in OTHER_NAMESPACES if self.held(POD, own, is_needed=False)]
        found = {*self.stack.namespaces, *others, *(item["metadata"]["namespace"] for item in resources)}
        return {namespace: namespace in needed for namespace in sorted(found)}

    def in_stack(self, kind: Kind) -> list[Object]:
        items = (item for own, needed in self.namespaces.items() for item in self.held(kind, own, is_needed=needed))
        return [item for item in items if kind == EVENT or is_of_stack(item["metadata"]["namespace"], name_of(item))]

    def nodes_of(self, vendor: str) -> list[Object]:
        return [node for node in self.nodes if self.stack.vendors.get(name_of(node)) == vendor]

    def vm_workload(self, node: Object) -> str:
        """What its GPUs are for, if that is VMs. Such a node runs none of the parts that containers need."""
        sandbox = dig(self.stack.policy, "spec", "sandboxWorkloads", default={})
        wished = labels_of(node).get("nvidia.com/gpu.workload.config") or sandbox.get("defaultWorkload")
        is_obeyed = sandbox.get("enabled") and self.stack.vendors.get(name_of(node)) == "nvidia"
        workloads = (str(wished) if is_obeyed else "", read_gpu_node(node).workload)
        return next((own for own in workloads if own.startswith("vm-")), "")

    def offers_no_gpu(self, node: str) -> bool:
        return node not in self._offering

    @cached_property
    def _offering(self) -> set[str]:
        described = (self.stack.gpus(name) for name in self.names if name in self.stack.nodes)
        return {gpus.name for gpus in described if gpus.allocatable or gpus.vm_offer}

    @cached_property
    def redactor(self) -> Redactor:
        """Known secrets are collected first, or a pattern could remove half of one and leave the rest."""
        token = "" if self.stored else self.cluster.connection.authorization() or ""
        redactor = Redactor([token.rpartition(" ")[2]])
        redactor.study([self.stack.policy or self.stack.gpu_cluster, self.in_stack(POD)])
        return redactor

    def all_pods_on(self, name: str) -> Listed:
        """Of every namespace. They are not among the lists that a bundle takes."""
        if name not in self._all_pods:
            self._all_pods[name] = self._read(POD, None, fieldSelector=f"spec.nodeName={name}")
        return self._all_pods[name]

    @cached_property
    def tenant_pods(self) -> list[Object]:
        lists = [self.all_pods_on(name_of(node)) for node in self.nodes]
        for error in (own.error for own in lists if own.error):
            raise error
        return [pod for own in lists for pod in own.items if pod["metadata"]["namespace"] not in self.namespaces]

    @cached_property
    def _pods_by_node(self) -> dict[str | None, list[Object]]:
        """Under None, those that serve every node."""
        pods = defaultdict(list)
        for pod in self.in_stack(POD):
            is_shared = part_of(pod).is_controller or part_of(pod) == BUILD
            pods[None if is_shared else node_of(pod)].append(pod)
        return pods

    def pods_on(self, node: str | None) -> list[Object]:
        """The GPU stack's pods for one node. For None, the operators' own, the builds, and those without a node."""
        return self._pods_by_node.get(node, [])

    def events_of(
        self, kind: str, namespace: str | None, name: str, uid: str | None = None, is_any_age: bool = False
    ) -> list[Object]:
        """The object's warnings of the last half hour, the latest first."""
        own = [
            event
            for event in self.held(EVENT, namespace or "default", is_needed=self.namespaces.get(namespace or "", False))
            if (about := event.get("involvedObject") or {}).get("name") == name
            and about.get("kind", kind) == kind
            and (not uid or about.get("uid", uid) == uid)
            and is_current(event, 0 if is_any_age else self.now)
        ]
        return sorted(own, key=lambda event: last_seen(event) or self.now, reverse=True)

    def log(self, pod: Object, container: str, previous: bool = False, is_needed: bool = False) -> str:
        """Keys are taken out while the log is whole: a single line of one looks like nothing."""
        if (key := (full_name(pod), container, previous)) not in self.logs:
            try:
                self.redactor.study(pod)
                self.logs[key] = self.redactor.text(read_log(self.cluster, pod, container, LOG_LINES, previous))
            except ApiError as error:
                self.logs[key] = error
        if isinstance(log := self.logs[key], str):
            return log
        # 400: the container has not started, so there is no log.
        if is_needed and log.status not in (400, 404):
            self.gaps[f"the log of Pod {full_name(pod)}"] = log
        return ""
