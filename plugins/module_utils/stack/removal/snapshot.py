"""All that the removal needs to know of a cluster."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ...cluster.operators import is_release_of
from ...gpu.pods import gpu_requests
from ...kube.client import Cluster
from ...kube.crds import kind_of, served_versions
from ...kube.dra.claims import claims_of
from ...kube.kinds import (
    CONFIG_MAP,
    CRD,
    DAEMON_SET,
    MACHINE_CONFIG,
    MACHINE_CONFIG_POOL,
    NAMESPACE,
    OPERATOR_GROUP,
    POD,
    RESOURCE_CLAIM_TEMPLATE,
    SERVICE_ACCOUNT,
    SUBSCRIPTION,
    Kind,
    Object,
)
from ...kube.objects import MANAGED_BY, annotations_of, is_ours, is_terminating, name_of
from ...kube.own_namespace import OWN_NAMESPACE
from ...kube.selectors import UNFINISHED
from ...machines.machine_sets.machine_api import CLUSTER_AUTOSCALER, MACHINE_AUTOSCALER, MACHINE_SET
from ...machines.owners import MACHINE
from ..agents.manifests import ROLE_BINDING
from ..monitoring.stage import plan_absent
from ..monitoring.writes import Plan as MonitoringPlan
from ..olm.catalog import owned_crds
from ..olm.extension import EXTENSION
from ..tenancy.exemptions import REQUESTER
from ..tenancy.gpu_stack import GpuStack
from ..tenancy.guard import OWN_KINDS as GUARD_KINDS
from . import record
from .components import COMPONENTS, Component, Target, crd_name, is_removable
from .namespaces import Contents, read_contents

OURS = ",".join(map("=".join, MANAGED_BY.items()))
# Of these only the objects with our label are read.
_LABELLED_KINDS = (
    *(*GUARD_KINDS, CONFIG_MAP, POD, RESOURCE_CLAIM_TEMPLATE, ROLE_BINDING, SERVICE_ACCOUNT),
    *(MACHINE_SET, CLUSTER_AUTOSCALER),
)
_WHOLE_KINDS = (
    *(SUBSCRIPTION, OPERATOR_GROUP, EXTENSION, DAEMON_SET),
    *(MACHINE_CONFIG_POOL, MACHINE_CONFIG, MACHINE_AUTOSCALER),
)


@dataclass
class Snapshot:
    stack: GpuStack
    lists: dict[Kind, list[Object]] = field(default_factory=dict)
    # The unfinished pods that could matter: those on GPU nodes, near an operator, or with a wish for certain nodes.
    pods: list[Object] = field(default_factory=list)
    # The operators' CRDs and their objects, by the CRD's name.
    crds: dict[str, Object] = field(default_factory=dict)
    resources: dict[str, list[Target]] = field(default_factory=dict)
    # What undoes the role gpu_monitoring.
    monitoring: MonitoringPlan = field(default_factory=MonitoringPlan)
    home: Object | None = None
    stored_record: Object | None = None
    # By namespace of ours. None where they were not read.
    contents: dict[str, Contents] | None = None

    def all(self, kind: Kind) -> list[Target]:
        return [Target(kind, item) for item in self.lists.get(kind, ())]

    def ours(self, *kinds: Kind) -> list[Target]:
        return [target for kind in kinds for target in self.all(kind) if is_removable(target.item)]

    @property
    def begun(self) -> dict[str, record.Entry]:
        return record.entries_in(self.stored_record)

    @property
    def home_requester(self) -> str:
        """The user whose project has the name of our namespace. Nothing in it can be trusted."""
        return annotations_of(self.home).get(REQUESTER, "") if self.home and not is_ours(self.home) else ""

    def csvs_of(self, component: Component) -> list[Object]:
        return [csv for csv in self.stack.csvs if is_release_of(csv, component.package)]

    def crd_names(self, component: Component) -> list[str]:
        names = [*map(crd_name, component.config_kinds), *component.other_crds]
        names += [name for csv in self.csvs_of(component) for name in owned_crds(csv["spec"])]
        entry = self.begun.get(component.package)
        return sorted({*names, *(entry.crds if entry else ())})


def _relevant(pods: Iterable[Object], stack: GpuStack, namespaces: set[str]) -> Iterator[Object]:
    for pod in pods:
        spec, is_near = pod["spec"], pod["metadata"]["namespace"] in namespaces
        chooses_nodes = spec.get("nodeSelector") or spec.get("affinity")
        if is_near or chooses_nodes or spec.get("nodeName") in stack.vendors or gpu_requests(pod) or claims_of(pod):
            pod["metadata"].pop("managedFields", None)
            yield pod


def read_snapshot(cluster: Cluster) -> Snapshot:
    found = Snapshot(GpuStack.read(cluster), home=cluster.get(NAMESPACE, OWN_NAMESPACE))
    found.lists = {kind: list(cluster.items(kind, labelSelector=OURS)) for kind in (*_LABELLED_KINDS, NAMESPACE)}
    found.lists |= {kind: list(cluster.items(kind)) for kind in _WHOLE_KINDS}
    found.lists[MACHINE] = list(cluster.items(MACHINE))
    found.monitoring = plan_absent(cluster)
    if not found.home_requester:
        found.stored_record = cluster.get(CONFIG_MAP, record.NAME, OWN_NAMESPACE)
    for name in (name for component in COMPONENTS for name in found.crd_names(component)):
        if (crd := cluster.get(CRD, name)) and (versions := served_versions(crd)):
            kind = kind_of(crd, next(iter(versions)))
            found.crds[name], found.resources[name] = crd, [Target(kind, item) for item in cluster.items(kind)]
    namespaces = {*found.stack.namespaces, *(entry.namespace for entry in found.begun.values())}
    found.pods = list(_relevant(cluster.items(POD, fieldSelector=UNFINISHED), found.stack, namespaces))
    return found


def add_contents(cluster: Cluster, snapshot: Snapshot) -> None:
    """Takes a request for each kind and namespace, so it is done only for the last phase."""
    names = [name_of(each.item) for each in snapshot.ours(NAMESPACE) if not is_terminating(each.item)]
    snapshot.contents = read_contents(cluster, names)
