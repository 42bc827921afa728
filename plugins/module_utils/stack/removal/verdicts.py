"""For each operator: what of it is ours, and whether somebody still needs it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...cluster.operators import GPU_OPERATOR, NFD, USUAL_NAMESPACES, is_release_of
from ...gpu.dra import DraGpus
from ...gpu.node_labels import NFD as FEATURES
from ...gpu.node_labels import vendor_of_resource
from ...gpu.node_reader import read_gpu_node
from ...kube.kinds import CRD, CSV, NFD_RULE, OPERATOR_GROUP, SUBSCRIPTION, Object
from ...kube.objects import dig, full_name, is_ready, labels_of, name_of, owners_of
from ...kube.ownership import gitops_owner
from ...wording import listing
from ..olm.catalog import owned_crds
from ..olm.extension import EXTENSION
from .components import COMPONENTS, CONFIG_KINDS, Component, Target, crd_name, is_removable
from .pools import pools_selecting_by
from .record import Entry
from .snapshot import Snapshot
from .users import workloads_selecting_by

# What the operators write for their own use.
_BOOKKEEPING = ("NodeModulesConfig", "ModuleImagesConfig", "ModuleBuildSignConfig", "RemediationWorkflowStatus")
# Operators that rely on NFD's labels and do not say so in their bundles.
_NFD_USERS = (
    *("nvidia-network-operator", "amd-network-operator", "intel-device-plugins-operator", "habana-ai-operator"),
    *("gaudi-base-operator", "sandboxed-containers-operator", "spyre-operator", "aws-neuron-operator"),
)
# They tell the collection which cards a node has, and no operator reads them.
_SCAN_LABELS = f"{FEATURES}gpufleet-"


@dataclass
class Verdict:
    component: Component
    namespace: str
    # Ours.
    configs: list[Target]
    operator: list[Target]
    crds: list[Target]
    # Not ours.
    adopted_operator: list[Target]
    foreign_resources: list[Target]
    older_crds: list[Target]
    is_begun: bool
    # Why all of it stays. Empty if nobody needs it.
    need: str = ""

    @property
    def leaves(self) -> bool:
        return not self.need and bool(self.configs or self.operator or self.is_begun)

    @property
    def stays(self) -> bool:
        return bool(self.need or self.adopted_operator)

    @property
    def entry(self) -> Entry:
        brought = [*(each for each in self.operator if each.kind == CSV), *self.crds]
        return Entry(self.namespace, [name_of(crd.item) for crd in self.crds], [each.uid for each in brought])


def offering_nodes(nodes: Iterable[Object], vendor: str, dra: DraGpus) -> list[str]:
    ready = (read_gpu_node(node, devices=dra.on(name_of(node))) for node in filter(is_ready, nodes))
    return [gpus.name for gpus in ready if vendor in map(vendor_of_resource, gpus.allocatable)]


def _is_foreign(target: Target, snapshot: Snapshot) -> bool:
    if target.kind.name == "NodeFeature":
        return target.namespace not in snapshot.stack.namespaces
    # What an operator derives from a resource is judged with that resource.
    is_derived = any(owner["kind"] in (*CONFIG_KINDS, NFD_RULE.name) for owner in owners_of(target.item))
    return not (is_removable(target.item) or is_derived or target.kind.name in _BOOKKEEPING)


def _installs(snapshot: Snapshot, component: Component) -> tuple[list[Target], list[Target]]:
    """The operator's objects in the order of their deletion: as ours, or else as adopted."""
    package, entry = component.package, snapshot.begun.get(component.package)
    subscriptions = [each for each in snapshot.all(SUBSCRIPTION) if each.item["spec"]["name"] == package]
    csvs = [Target(CSV, csv) for csv in snapshot.csvs_of(component)]
    homes = {each.namespace for each in subscriptions}
    adopted = [each for each in subscriptions if not is_removable(each.item)]
    adopted += [csv for csv in csvs if csv.namespace not in homes and not (entry and csv.uid in entry.uids)]
    adopted += [
        each
        for each in snapshot.all(EXTENSION)
        if dig(each.item, "spec", "source", "catalog", "packageName") == package
    ]
    return ([], adopted) if adopted else ([*subscriptions, *csvs], [])


def _crds(snapshot: Snapshot, component: Component, operator: Sequence[Target]) -> tuple[list[Target], list[Target]]:
    """Those that our install brought, and those that were there before it. OLM marks none, so their age tells."""
    entry, homes = snapshot.begun.get(component.package), {each.namespace for each in operator}
    # A failed Subscription is made anew, so the OperatorGroup may be the older witness.
    groups = [group for group in snapshot.ours(OPERATOR_GROUP) if group.namespace in homes]
    times = [each.item["metadata"]["creationTimestamp"] for each in (*operator, *groups) if each.kind != CSV]
    owned = {name for each in operator if each.kind == CSV for name in owned_crds(each.item["spec"])}
    brought, older = [], []
    for crd in (Target(CRD, snapshot.crds[name]) for name in snapshot.crd_names(component) if name in snapshot.crds):
        is_new = name_of(crd.item) in owned and times and crd.item["metadata"]["creationTimestamp"] >= min(times)
        if (is_new or (entry and crd.uid in entry.uids)) and not gitops_owner(crd.item):
            brought.append(crd)
        elif name_of(crd.item) in owned:
            older.append(crd)
    return brought, older


def _inventory(snapshot: Snapshot, component: Component) -> Verdict:
    entry, (operator, adopted) = snapshot.begun.get(component.package), _installs(snapshot, component)
    crds, older = ([], []) if adopted else _crds(snapshot, component, operator)
    configs = [each for kind in component.config_kinds for each in snapshot.resources.get(crd_name(kind), ())]
    resources = [each for name in snapshot.crd_names(component) for each in snapshot.resources.get(name, ())]
    places = [dig(snapshot.stack.policy, "status", "namespace")] if component.package == GPU_OPERATOR else []
    places += [entry and entry.namespace, *(each.namespace for each in (*configs, *operator, *adopted))]
    return Verdict(
        component,
        next(filter(None, places), USUAL_NAMESPACES[component.package]),
        [each for each in configs if is_removable(each.item)],
        operator,
        crds,
        adopted,
        [each for each in resources if _is_foreign(each, snapshot)],
        older,
        is_begun=entry is not None,
    )


def _label_needs(snapshot: Snapshot, labels: set[str], by_workloads: bool) -> Iterator[str]:
    for pool in pools_selecting_by(snapshot, labels):
        yield f"{pool} selects nodes by its labels, and they would reboot without them"
    if by_workloads and (workloads := list(map(str, workloads_selecting_by(snapshot, labels)))):
        yield f"its labels choose the nodes of {listing(workloads)}"


def _other_operators(snapshot: Snapshot, component: Component) -> Iterator[str]:
    """Those outside the stack that share or require its CRDs, or are known to need it."""
    names = set(snapshot.crd_names(component))
    for csv in snapshot.stack.csvs:
        described = dig(csv, "spec", "customresourcedefinitions", default={})
        used = {each["name"] for part in ("owned", "required") for each in described.get(part) or ()}
        is_known = component.package == NFD and any(is_release_of(csv, package) for package in _NFD_USERS)
        if (used & names or is_known) and not any(is_release_of(csv, each.package) for each in COMPONENTS):
            yield full_name(csv)


def _needs(snapshot: Snapshot, verdict: Verdict, earlier: Sequence[Verdict]) -> Iterator[str]:
    component, nodes = verdict.component, snapshot.stack.nodes.values()
    if verdict.foreign_resources:
        yield f"it serves {listing(list(map(str, verdict.foreign_resources)))}, which the collection does not own"
    for other in earlier:
        if other.stays and component.package in other.component.needs:
            yield f"{other.component.title} stays and needs it"
    is_its_own = verdict.configs or verdict.is_begun
    if not is_its_own and (offering := offering_nodes(nodes, component.vendor, snapshot.stack.dra)):
        yield f"the GPUs of {listing(offering)} are offered by something that the collection did not install"
    if not (verdict.configs or verdict.operator or verdict.is_begun):
        return
    if others := list(_other_operators(snapshot, component)):
        yield f"the operator {listing(others)} needs it"
    labels = {label for node in nodes for label in component.labels_on(node)}
    yield from _label_needs(snapshot, labels, by_workloads=component.package == NFD)


def judge_components(snapshot: Snapshot) -> list[Verdict]:
    verdicts: list[Verdict] = []
    for component in COMPONENTS:
        verdict = _inventory(snapshot, component)
        verdict.need = next(_needs(snapshot, verdict, verdicts), "")
        verdicts.append(verdict)
    return verdicts


def need_for_rule(snapshot: Snapshot, rule: Object, verdicts: Sequence[Verdict]) -> str:
    """A node that loses a label may lose its driver. A rule that shows no vendor may serve both."""
    keys = (key for each in dig(rule, "spec", "rules", default=()) for key in each.get("labels") or ())
    labels = {key if "/" in key else FEATURES + key for key in keys}
    gives_taints = any(each.get("taints") for each in dig(rule, "spec", "rules", default=()))
    nodes = snapshot.stack.nodes.values()
    scans = {label for node in nodes for label in labels_of(node) if label.startswith(_SCAN_LABELS)}
    if not gives_taints and all(label.startswith(_SCAN_LABELS) for label in labels):
        return next(_label_needs(snapshot, scans, by_workloads=True), "")
    if any(each.get("labelsTemplate") for each in dig(rule, "spec", "rules", default=())):
        labels |= scans
    vendors = [verdict for verdict in verdicts if verdict.component.vendor]
    served = [
        each
        for each in vendors
        if each.component.vendor in name_of(rule).split("-") or any(map(each.component.writes, labels))
    ]
    needs = (f"{each.component.title} stays and needs it" for each in served or vendors if each.need)
    return next(needs, "") or next(_label_needs(snapshot, labels, by_workloads=True), "")
