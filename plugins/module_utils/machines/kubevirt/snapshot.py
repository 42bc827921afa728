"""All that a plan needs to know of the host cluster, each part read once and only if it is asked for."""

from __future__ import annotations

from functools import cached_property

from ...errors import GpuFleetError
from ...gpu.catalogue import Catalogue
from ...kube.client import Cluster
from ...kube.kinds import NODE, POD, SECRET, Object
from ...kube.objects import dig, full_name, name_of
from ...kube.selectors import UNFINISHED
from .definition import secret_name
from .devices import Permitted
from .hosts import Host
from .kinds import CLAIM, DATA_VOLUME, NETWORK, STORAGE_CLASS, VM, VMI
from .state import Disk, Vm


class Snapshot:
    def __init__(self, cluster: Cluster, namespace: str, catalogue: Catalogue) -> None:
        self._cluster, self.namespace = cluster, namespace
        self.permitted = Permitted.read(cluster, catalogue)
        # Those of every namespace compete for the cards and the MACs.
        self.all_vms = list(cluster.items(VM))
        instances = {name_of(instance): instance for instance in cluster.items(VMI, namespace)}
        own = (vm for vm in self.all_vms if vm["metadata"]["namespace"] == namespace)
        self.vms = {name_of(vm): Vm(vm, instances.get(name_of(vm))) for vm in own}
        self.nodes = {name_of(node): node for node in cluster.items(NODE)}
        self._hosts: dict[str, Host] = {}

    def gpu_hosts(self) -> list[str]:
        resources = self.permitted.models.keys()
        return [name for name, node in self.nodes.items() if resources & dig(node, "status", "capacity", default={})]

    def host(self, name: str) -> Host:
        if name not in self.nodes:
            known = ", ".join(self.gpu_hosts()) or "none; see `oc get nodes`"
            problem = f"The host cluster has no node {name}" if name else "Its host is not given"
            raise GpuFleetError(f"{problem}. Set gpu_node_hypervisor to one of those with permitted GPUs: {known}.")
        if name not in self._hosts:
            pods = self._cluster.items(POD, fieldSelector=f"spec.nodeName={name},{UNFINISHED}")
            self._hosts[name] = Host(self.nodes[name], pods, self.all_vms)
        return self._hosts[name]

    def disk(self, name: str) -> Disk:
        return Disk(name, *(self._cluster.get(kind, name, self.namespace) for kind in (DATA_VOLUME, CLAIM)))

    def secret(self, vm: str) -> Object | None:
        return self._cluster.get(SECRET, secret_name(vm), self.namespace)

    def network(self, name: str) -> Object | None:
        namespace, _, own_name = name.partition("/")
        return self._cluster.get(NETWORK, own_name, namespace)

    def others(self, vm: str) -> list[Object]:
        return [other for other in self.all_vms if full_name(other) != f"{self.namespace}/{vm}"]

    @cached_property
    def storage_classes(self) -> list[Object]:
        return list(self._cluster.items(STORAGE_CLASS))
