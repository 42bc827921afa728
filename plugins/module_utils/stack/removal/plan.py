"""Decides from a snapshot what goes, in which order, and what stays and why."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...cluster.later_nodes.node_rules import POOL_LABEL
from ...cluster.machine_config.gpu_pool import role_label
from ...cluster.operators import GPU_OPERATOR, NFD
from ...cluster.pools import selects_config
from ...gpu.node_labels import vendor_of_resource
from ...kube.custom_resources import Change
from ...kube.kinds import (
    CONFIG_MAP,
    CSV,
    DAEMON_SET,
    GPU_CLUSTER,
    MACHINE_CONFIG,
    MACHINE_CONFIG_POOL,
    NAMESPACE,
    NFD_INSTANCE,
    NFD_RULE,
    OPERATOR_GROUP,
    POD,
    RESOURCE_CLAIM_TEMPLATE,
    SERVICE_ACCOUNT,
    SUBSCRIPTION,
)
from ...kube.objects import MANAGED_BY, annotations_of, dig, full_name, is_ours, is_terminating, labels_of, name_of
from ...kube.own_namespace import OWN_NAMESPACE, own_namespace
from ...kube.ownership import gitops_owner
from ...machines.machine_sets.machine_api import CLUSTER_AUTOSCALER, MACHINE_AUTOSCALER, MACHINE_SET
from ...machines.machine_sets.plan import PROVED
from ...machines.owners import MACHINE
from ...wording import listing
from ..agents.manifests import KIND_LABEL, NAME_LABEL, ROLE_BINDING
from ..monitoring.writes import Edit
from ..nvidia.mig_manager import MIG_LABEL
from ..olm import replaced
from ..sharing.plan import MIG_OFF
from ..tenancy import guard_record
from ..tenancy.machine_taints import marked_key, untainting_changes
from ..tenancy.own_objects import NAME_PREFIX
from . import record
from .components import Target, crd_name, is_removable
from .namespaces import Contents, staying_objects
from .node_cleanup import NodeCleanup
from .pools import can_select_by_role, need_for_pool, pools_selecting_by, selected_nodes
from .refusals import refusals
from .snapshot import GUARD_KINDS, OURS, Snapshot
from .steps import (
    AwaitDeletion,
    AwaitOperands,
    AwaitPods,
    CleanNodes,
    Delete,
    DisablePruner,
    EditMachines,
    Restore,
    SaveRecord,
    SelectByRole,
    Step,
)
from .users import gpu_pods, is_agent, is_test_pod
from .verdicts import Verdict, judge_components, need_for_rule

# Our own users of the GPUs end; the operands end; all else is cleared away.
PHASES = ("prepare", "stop", "clear")
_GUARD_ADVICE = (
    "Without it pods could take them unasked. To accept that, run the playbook stack with "
    "`--tags gpu_tenancy -e gpu_tenancy_state=absent`"
)


@dataclass
class Plan:
    phases: dict[str, list[Step]] = field(default_factory=lambda: {phase: [] for phase in PHASES})
    # The reason, by object.
    left: dict[str, str] = field(default_factory=dict)
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def steps(self) -> list[Step]:
        return [step for phase in PHASES for step in self.phases[phase]]

    @property
    def deleted(self) -> set[str]:
        return {str(step.target) for step in self.steps if isinstance(step, Delete)}

    def delete(self, phase: str, targets: Sequence[Target], wait: bool = False) -> None:
        self.phases[phase] += [*map(Delete, targets), *map(AwaitDeletion, targets if wait else ())]

    def leave(self, targets: Iterable[Target], reason: str) -> None:
        for target in targets:
            owner = gitops_owner(target.item)
            self.left.setdefault(str(target), f"{owner} owns it" if owner else reason)


def _is_named(target: Target, name: str) -> bool:
    return full_name(target.item) == f"{OWN_NAMESPACE}/{name}"


def _holds_foreign_subscription(saved: Target) -> bool:
    text = dig(saved.item, "data", replaced.KEY, default="")
    return bool(text) and json.dumps(MANAGED_BY).strip("{}") not in text


class _Planner:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._plan, self._verdicts = snapshot, Plan(), judge_components(snapshot)
        self._leaving = [verdict for verdict in self._verdicts if verdict.leaves]
        self._serving = [verdict for verdict in self._verdicts if verdict.need and verdict.component.vendor]

    def plan(self) -> Plan:
        self._stop_scaling()
        self._end_monitoring()
        self._end_own_pods()
        self._stop_operands()
        self._untaint_machines()
        self._clean_nodes()
        self._forget_proofs()
        # Only now that no GPU is on offer.
        self._take_off_guard()
        self._remove_config_maps()
        self._remove_pools()
        self._remove_operators()
        self._remove_namespaces()
        self._plan.leave(self._labelled_but_owned(), "")
        if any(step.changes() for step in self._plan.steps):
            self._plan.refusals = list(refusals(self._snapshot, self._verdicts))
        self._plan.warnings = [*self._warnings(), *self._snapshot.monitoring.warnings]
        return self._plan

    def _labelled_but_owned(self) -> Iterator[Target]:
        everything = (target for kind in self._snapshot.lists for target in self._snapshot.all(kind))
        return (target for target in everything if is_ours(target.item) and gitops_owner(target.item))

    def _stop_scaling(self) -> None:
        """For a pending GPU pod the autoscaler would add machines that never offer a GPU, up to its maximum."""
        scalers = self._snapshot.ours(MACHINE_AUTOSCALER)
        if self._serving:
            self._plan.leave(scalers, f"{self._serving[0].component.title} stays, so new nodes may still offer GPUs")
        else:
            self._plan.delete("prepare", scalers, wait=True)
        deleted = self._plan.deleted
        if users := [str(each) for each in self._snapshot.all(MACHINE_AUTOSCALER) if str(each) not in deleted]:
            self._plan.leave(self._snapshot.ours(CLUSTER_AUTOSCALER), f"{listing(users)} needs it")
        else:
            self._plan.delete("prepare", self._snapshot.ours(CLUSTER_AUTOSCALER))
        for each in self._snapshot.ours(MACHINE_SET):
            spec, name = each.item["spec"], name_of(each.item)
            self._plan.leave(
                [each],
                f"no Machine is deleted unasked. It keeps its replicas ({spec.get('replicas', 0)}). Delete it "
                f"with the module gpu_machine_set, or `oc delete machinesets.machine.openshift.io {name} "
                f"-n {each.namespace}`",
            )

    def _end_monitoring(self) -> None:
        """Before the exporters end, or alerts would fire for that."""
        going = {str(each) for verdict in self._leaving for each in verdict.configs}
        for write in self._snapshot.monitoring.writes:
            target = Target(write.kind, write.item)
            if not isinstance(write, Edit):
                self._plan.delete("prepare", [target])
            elif str(target) not in going:
                self._plan.phases["prepare"].append(Restore(write))

    def _end_own_pods(self) -> None:
        """An agent may hold the driver, which then cannot be unloaded."""
        snapshot, plan = self._snapshot, self._plan
        plan.delete("prepare", [each for each in snapshot.ours(POD) if is_test_pod(each.item)], wait=True)
        plan.delete("prepare", snapshot.ours(RESOURCE_CLAIM_TEMPLATE))
        agents = [each for each in snapshot.all(DAEMON_SET) if is_agent(each.item)]
        plan.delete("prepare", [each for each in agents if is_removable(each.item)])
        staying = {(a.namespace, labels_of(a.item).get(NAME_LABEL, "")) for a in agents if not is_removable(a.item)}
        identities = [
            each
            for each in snapshot.ours(ROLE_BINDING, SERVICE_ACCOUNT)
            if NAME_LABEL in labels_of(each.item) and (each.namespace, labels_of(each.item)[NAME_LABEL]) not in staying
        ]
        if identities:
            names = sorted({labels_of(each.item)[NAME_LABEL] for each in identities} - {name for _, name in staying})
            selector = f"{OURS},{KIND_LABEL},{NAME_LABEL} in ({','.join(names)})"
            plan.phases["prepare"].append(AwaitPods("the agents", selector))
        plan.delete("prepare", identities)

    def _stop_operands(self) -> None:
        """Each resource goes while its operator still runs to clear the finalizer."""
        steps, entries = self._plan.phases["stop"], {each.component.package: each.entry for each in self._leaving}
        begun = self._snapshot.begun
        if any(name not in begun or set(entry.uids) - set(begun[name].uids) for name, entry in entries.items()):
            steps.append(SaveRecord(record.manifest(entries)))
        for verdict in self._verdicts:
            if verdict.component.package == NFD:
                self._free_pools_from_nfd()
                self._remove_rules()
            if verdict.leaves and verdict.component.config_kinds:
                instances = (each for each in verdict.configs if each.kind.name == NFD_INSTANCE.name)
                steps += [DisablePruner(each) for each in instances if dig(each.item, "spec", "prunerOnDelete")]
                # A GPUCluster's pods cannot give their claims back once the driver is gone.
                first = [each for each in verdict.configs if each.kind.name == GPU_CLUSTER.name]
                self._plan.delete("stop", first, wait=True)
                self._plan.delete("stop", [each for each in verdict.configs if each not in first], wait=True)
                steps.append(AwaitOperands(verdict.component, verdict.namespace))

    def _free_pools_from_nfd(self) -> None:
        for pool in () if self._serving else self._snapshot.all(MACHINE_CONFIG_POOL):
            if can_select_by_role(self._snapshot, pool):
                role, members = role_label(name_of(pool.item)), selected_nodes(self._snapshot, pool)
                self._plan.phases["stop"].append(SelectByRole(pool, role, members))

    def _remove_rules(self) -> None:
        for rule in (each for each in self._snapshot.resources.get(crd_name(NFD_RULE), ()) if is_ours(each.item)):
            if (need := need_for_rule(self._snapshot, rule.item, self._verdicts)) or not is_removable(rule.item):
                self._plan.leave([rule], need)
            else:
                self._plan.delete("stop", [rule])

    def _untaint_machines(self) -> None:
        """Before the Nodes, on which a Machine would put its taint back."""
        served = {verdict.component.vendor for verdict in self._serving}
        for change in untainting_changes(self._snapshot.lists[MACHINE_SET], self._snapshot.lists[MACHINE]):
            if vendor_of_resource(marked_key(change.item)) not in served:
                self._plan.phases["clear"].append(EditMachines(f"take the taint off {change}", change))

    def _clean_nodes(self) -> None:
        packages = [verdict.component.package for verdict in self._leaving]
        keeps_pool_label = bool(self._serving or pools_selecting_by(self._snapshot, [POOL_LABEL]))
        cleanup = NodeCleanup(packages, [verdict.component.vendor for verdict in self._serving], keeps_pool_label)
        if nodes := [node for node in self._snapshot.stack.nodes.values() if cleanup.patch(node)]:
            self._plan.phases["clear"].append(CleanNodes(cleanup, nodes))

    def _forget_proofs(self) -> None:
        """A set at zero would otherwise count as proved for the next install."""
        for each in (each for each in self._snapshot.ours(MACHINE_SET) if PROVED in annotations_of(each.item)):
            change = Change(*each, {"annotations": {PROVED: None}}, exists=True, part="metadata")
            self._plan.phases["clear"].append(EditMachines(f"take the proof off {each}", change))

    def _take_off_guard(self) -> None:
        guard = [each for each in self._snapshot.ours(*GUARD_KINDS) if name_of(each.item).startswith(NAME_PREFIX)]
        guard += [each for each in self._snapshot.ours(CONFIG_MAP) if _is_named(each, guard_record.NAME)]
        if self._serving:
            title = self._serving[0].component.title
            self._plan.leave(guard, f"it is part of the guard, and {title} still serves GPUs. {_GUARD_ADVICE}")
        else:
            self._plan.delete("clear", guard)

    def _remove_config_maps(self) -> None:
        """One in any other namespace is somebody's copy."""
        homes = {OWN_NAMESPACE, *(verdict.namespace for verdict in self._verdicts)}
        for each in self._snapshot.ours(CONFIG_MAP):
            if each.namespace not in homes or _is_named(each, guard_record.NAME) or _is_named(each, record.NAME):
                continue
            if str(each) in self._plan.deleted:
                continue
            users = [verdict for verdict in self._serving if each.namespace in (verdict.namespace, OWN_NAMESPACE)]
            if _holds_foreign_subscription(each):
                self._plan.leave([each], "it is the backup of a Subscription of yours")
            elif users:
                self._plan.leave([each], f"{users[0].component.title} stays and may need it")
            else:
                self._plan.delete("clear", [each])

    def _remove_pools(self) -> None:
        """Only what reaches no node, since a change to a node's config reboots it."""
        for pool in self._snapshot.ours(MACHINE_CONFIG_POOL):
            if self._serving:
                self._plan.leave([pool], f"{self._serving[0].component.title} stays, and its nodes may need it")
            elif need := need_for_pool(self._snapshot, pool):
                self._plan.leave([pool], need)
            else:
                self._plan.delete("clear", [pool])
        pools = [pool for pool in self._snapshot.all(MACHINE_CONFIG_POOL) if str(pool) not in self._plan.deleted]
        for config in self._snapshot.ours(MACHINE_CONFIG):
            if homes := [str(pool) for pool in pools if selects_config(pool.item, labels_of(config.item))]:
                self._plan.leave([config], f"deleting it would reboot the nodes of {listing(homes)}")
            else:
                self._plan.delete("clear", [config])

    def _leave_parts(self, verdict: Verdict) -> None:
        plan = self._plan
        plan.leave(verdict.adopted_operator, "the collection only adopted it")
        configs = {kind.name for kind in verdict.component.config_kinds}
        plan.leave((each for each in verdict.foreign_resources if each.kind.name in configs), "it is not ours")
        if verdict.need:
            plan.leave([*verdict.configs, *verdict.operator[:1]], verdict.need)
        else:
            plan.leave(verdict.older_crds, "it was there before the collection's install")

    def _remove_operators(self) -> None:
        plan, snapshot = self._plan, self._snapshot
        for verdict in self._verdicts:
            self._leave_parts(verdict)
        # The Subscription goes first, or OLM would install the operator again.
        plan.delete("clear", [each for verdict in self._leaving for each in verdict.operator], wait=True)
        plan.delete("clear", [each for verdict in self._leaving for each in verdict.crds], wait=True)
        installs, deleted = [*snapshot.all(SUBSCRIPTION), *(Target(CSV, c) for c in snapshot.stack.csvs)], plan.deleted
        in_use = {each.namespace for each in installs if str(each) not in deleted}
        plan.delete("clear", [group for group in snapshot.ours(OPERATOR_GROUP) if group.namespace not in in_use])
        if self._leaving or snapshot.stored_record:
            plan.delete("clear", [Target(CONFIG_MAP, snapshot.stored_record or record.manifest({}))])

    def _remove_namespaces(self) -> None:
        snapshot, deleted, empty = self._snapshot, self._plan.deleted, []
        if snapshot.contents is None:
            return
        new_home = [Target(NAMESPACE, own_namespace())] if self._leaving and snapshot.home is None else []
        for namespace in (*snapshot.ours(NAMESPACE), *new_home):
            contents = snapshot.contents.get(name_of(namespace.item), Contents())
            if contents.unknown and not is_terminating(namespace.item):
                self._plan.leave([namespace], f"what it holds is unknown: {contents.unknown}".rstrip("."))
            elif staying := list(map(str, staying_objects(contents, deleted))):
                self._plan.leave([namespace], f"it holds {listing(staying)}")
            else:
                empty.append(namespace)
        # A namespace that is still terminating would refuse the next install.
        self._plan.delete("clear", empty, wait=True)

    def _warnings(self) -> Iterator[str]:
        leaving = {verdict.component.package: verdict for verdict in self._leaving if verdict.component.vendor}
        if leaving and (waiting := list(map(full_name, gpu_pods(self._snapshot)))) and not self._serving:
            yield f"These pods wait for a GPU, and will get none: {listing(waiting)}."
        if GPU_OPERATOR not in leaving:
            return
        if leaving[GPU_OPERATOR].adopted_operator:
            yield (
                "The NVIDIA GPU Operator stays, and a ClusterPolicy that you make for it will lack the guard: any pod "
                "could then use GPUs that it did not request. The playbook stack makes a guarded one."
            )
        nodes = self._snapshot.stack.nodes
        if split := [name for name, node in nodes.items() if labels_of(node).get(MIG_LABEL, MIG_OFF) != MIG_OFF]:
            yield f"The cards of {listing(split)} stay in MIG mode until a MIG manager or `nvidia-smi -mig 0` ends it."


def plan_removal(snapshot: Snapshot) -> Plan:
    return _Planner(snapshot).plan()
