"""The changes of one run of the guard: what they are, whether they need consent, and their order."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

from ...cluster.later_nodes.node_rules import FORESEEN_NODE, TAINT_RULE, NodeRules
from ...consent import refuse_if_left_out
from ...errors import GpuFleetError
from ...kube.client import Cluster
from ...kube.custom_resources import Change, apply_changes, schema_of
from ...kube.diffs import deletion_diff, step_diff
from ...kube.kinds import CLUSTER_POLICY, DAEMON_SET, DEVICE_CONFIG, MACHINE_SET, NFD_RULE, Kind, Object
from ...kube.objects import annotations_of, dig, full_name, is_control_plane, timestamp
from ...machines.machine_sets.machine_api import NAMESPACE
from ...machines.owners import MACHINE
from ...wording import listing
from ..nvidia.labels import refuse_during_upgrade
from ..nvidia.rollout import Rollout
from .driver_rollout import checked_rollout
from .gpu_stack import GpuStack, serves_vms
from .guard_record import RECORD_OBJECT, GuardRecord
from .later_taints import LaterTaints
from .machine_taints import untainting_changes
from .operands import is_operand, wait_for_setting, wait_for_tolerations
from .own_objects import OwnObjects
from .request import GuardOptions
from .runtime import ACCEPT_VARIABLE, EnvStep, entry_of, env_settings
from .taints import (
    MARK,
    TolerationList,
    blocked_daemon_sets,
    has_taint,
    lists_in,
    refuse_tainting_every_worker,
    set_taint,
    taint_diff,
    toleration_changes,
    toleration_lists,
)

NODES_SHOWN = 20
AUDIT_INSTEAD = "leave the leak open with gpu_tenancy_mode: audit"


@dataclass
class Plan:
    """In the order of the work. `tolerations` go in before the taints, and `old_tolerations` out after them."""

    stack: GpuStack
    env: list[EnvStep] = field(default_factory=list)
    tolerations: list[TolerationList] = field(default_factory=list)
    taints: list[str] = field(default_factory=list)
    future_nodes: list[str] = field(default_factory=list)  # in check mode: will have the taint, once they show a GPU
    untaints: list[str] = field(default_factory=list)
    later_taints: list[Change] = field(default_factory=list)  # of what taints the nodes that join later
    old_rule: Object | None = None  # that rule, when the taints come off
    from_nfd: dict[str, Collection[str]] = field(default_factory=dict)  # by node, the keys of the taints that it gave
    old_tolerations: list[TolerationList] = field(default_factory=list)
    own: OwnObjects = field(default_factory=OwnObjects)
    rollout: Rollout | None = None  # of NVIDIA's drivers, for the tolerations
    changes_record: bool = False  # whether the guard's record changes
    warnings: list[str] = field(default_factory=list)

    def env_change(self, steps: Iterable[EnvStep]) -> list[Change]:
        settings = env_settings(steps)
        return (
            [Change(CLUSTER_POLICY, self.stack.policy, settings, exists=True)] if self.stack.policy and settings else []
        )

    @property
    def pending_env(self) -> list[EnvStep]:
        spec = dig(self.stack.policy, "spec", default={})
        return [(setting, entry) for setting, entry in self.env if entry_of(spec, setting) != entry]

    @property
    def previous_settings(self) -> dict[str, Object | None]:
        """The replaced entries, to roll back to if the test fails. Empty unless GPU requests worked with them."""
        spec, pending = dig(self.stack.policy, "spec"), self.pending_env if self.stack.runtime.serves_requests else ()
        return {setting.id: entry_of(spec, setting) for setting, _entry in pending}

    @property
    def interrupts_requests(self) -> bool:
        """Without CDI a request is served by the toolkit, which is gone for a moment when its pod is replaced."""
        return not self.stack.runtime.cdi and any(setting.section == "toolkit" for setting, _entry in self.pending_env)

    @property
    def _driver_restarts(self) -> list[str]:
        vendors = {each.vendor for each in [*self.tolerations, *self.old_tolerations] if each.restarts_drivers}
        return sorted(name for vendor in vendors for name in self.stack.working(vendor))

    @property
    def _deletions(self) -> list[tuple[Kind, Object]]:
        return [*([(NFD_RULE, self.old_rule)] if self.old_rule else []), *self.own.surplus]

    def _operand_restarts(self) -> list[str]:
        runtime, nodes = self.stack.runtime, self.stack.working("nvidia")
        sections = {setting.section for setting, _entry in self.pending_env} if nodes else set()
        restarting = {
            "the container toolkit": "toolkit" in sections,
            "the device plugin": "devicePlugin" in sections,
            "CRI-O, whose containers keep running,": "toolkit" in sections
            and runtime.reads_annotations
            and not runtime.nri,
        }
        return [f"restart {what} on {listing(nodes, NODES_SHOWN)}" for what, does in restarting.items() if does]

    def describe(self, cluster: Cluster) -> dict[str, Any]:
        """Fails, with the patch, if a GitOps tool owns something that would change."""
        changes = [
            *self.env_change(self.pending_env),
            *toleration_changes(self.tolerations),
            *toleration_changes(self.old_tolerations, remove=True),
            *self.later_taints,
            *self.own.changes,
        ]
        result = apply_changes(cluster, changes, check_mode=True)
        steps = [*([RECORD_OBJECT] if self.changes_record else []), *self._operand_restarts()]
        others = {step: step_diff(f"write {step}" if step == RECORD_OBJECT else step) for step in steps}
        for name in sorted([*self.taints, *self.future_nodes]):
            step, node = f"taint Node {name}", self.stack.nodes.get(name)
            others[step] = (
                taint_diff(node, self.stack.vendors[name]) if node and name in self.taints else step_diff(step)
            )
        for name in self.untaints:
            step = f"take the taint off Node {name}"
            others[step] = taint_diff(self.stack.nodes[name], None, self.from_nfd[name])
        others |= {f"delete {kind.name} {full_name(old)}": deletion_diff(kind, old) for kind, old in self._deletions}
        if self.interrupts_requests and self.stack.working("nvidia"):
            self.warnings.append(
                "A GPU pod that starts in the seconds while the container toolkit restarts gets no GPU."
            )
        return {
            "restarts": self._driver_restarts,
            "changed": bool(result["written"] or others),
            "written": [*dict.fromkeys(result["written"]), *others],
            "diff": [*result["diff"], *others.values()],
            "warnings": self.warnings,
        }

    def hand_over(self, cluster: Cluster) -> None:
        """Tells a draft what `describe` has not."""
        for kind, item in self._deletions if cluster.is_draft else ():
            cluster.delete(kind, item)
        for name in sorted([*self.taints, *filterfalse(FORESEEN_NODE.fullmatch, self.future_nodes)]):
            cluster.leave(f"taint Node {name}")
        for name in self.untaints:
            cluster.leave(f"take the taint off Node {name}")

    def _toleration_lists(self, cluster: Cluster) -> list[TolerationList]:
        return list(toleration_lists(cluster, self.stack, schema_of(cluster, DEVICE_CONFIG, check_mode=True)))

    def add_taints(self, cluster: Cluster, names: Collection[str]) -> None:
        stack = self.stack
        bare = [name for name in names if not has_taint(stack.nodes[name], stack.vendors[name])]
        # A VM's pod requests its card under a name of the site's choosing, and brings no toleration.
        spared = [name for name in bare if is_control_plane(stack.nodes[name]) or serves_vms(stack.nodes[name])]
        if spared:
            self.warnings.append(
                f"{', '.join(spared)}: a control-plane node, or one whose cards go to VMs, gets no taint."
            )
        self.taints = sorted(set(bare) - set(spared))
        refuse_tainting_every_worker(stack, self.taints)
        vendors = {stack.vendors[name] for name in self.taints}
        self.tolerations = [
            each for each in self._toleration_lists(cluster) if each.vendor in vendors and each.is_lacking
        ]
        others = (item for item in cluster.items(DAEMON_SET) if not is_operand(item, stack)) if self.taints else ()
        if lacking := blocked_daemon_sets(others, stack, self.taints):
            self.warnings.append(
                f"The taint shuts out new pods of the DaemonSets {', '.join(map(full_name, lacking))}. "
                "Give those that GPU nodes need the toleration, and exempt their namespaces."
            )

    def add_later_taints(self, cluster: Cluster, left_out: Collection[str], check_mode: bool) -> None:
        """Only for the vendors whose operands will tolerate the taint."""
        stack, lists = self.stack, self._toleration_lists(cluster)
        vendors = {*stack.vendors.values(), *(each.vendor for each in lists)}
        if self.future_nodes and not vendors:
            vendors = {"nvidia"}  # a plan cannot know the vendor of a cluster's first GPU node
        mended = {each.id for each in self.tolerations}
        vendors -= {each.vendor for each in lists if each.is_lacking and each.id not in mended}
        later = LaterTaints(stack, self.taints, self.future_nodes, left_out)
        self.later_taints, warnings = later.plan(cluster, vendors, check_mode)
        self.warnings += warnings

    def add_untaints(self, cluster: Cluster, record: GuardRecord) -> None:
        rules = NodeRules.read(cluster, TAINT_RULE, (), check_mode=False)
        self.old_rule = rules.item if rules.exists else None
        self.later_taints = untainting_changes(cluster.items(MACHINE_SET, NAMESPACE), cluster.items(MACHINE, NAMESPACE))
        self.from_nfd = {name: rules.given_to(node) for name, node in self.stack.nodes.items()}
        marked = [name for name, node in self.stack.nodes.items() if MARK in annotations_of(node)]
        self.untaints = [name for name in self.stack.nodes if name in marked or self.from_nfd[name]]
        self.old_tolerations = [each for each in self._toleration_lists(cluster) if each.id in record.tolerations]

    def refuse_reaching(self, left_out: Collection[str], audit_helps: bool = True) -> None:
        vendors = {each.vendor for each in [*self.tolerations, *self.old_tolerations]}
        vendors |= {"nvidia"} if self.pending_env else set()
        reached = [name for name, vendor in self.stack.vendors.items() if vendor in vendors]
        instead = f", unless you {AUDIT_INSTEAD}" if audit_helps and self.stack.runtime.accepts_variable else ""
        refuse_if_left_out(reached, left_out, f"The guard's settings restart the GPU operands on every node{instead}.")
        refuse_if_left_out(self.untaints, left_out, "The guard's taint comes off all nodes at once.")
        if surplus := [f"{kind.name} {full_name(item)}" for kind, item in self._deletions]:
            refuse_if_left_out(self.stack.vendors, left_out, f"This deletes {listing(surplus)}.")

    def require_consent_to_restarts(self, options: GuardOptions, joining: Collection[str] = ()) -> None:
        if self.pending_env or self.tolerations or self.old_tolerations:
            refuse_during_upgrade(self.stack.nodes.values())
        if lacking := options.restart_drivers.lacking(set(self._driver_restarts).difference(joining)):
            raise GpuFleetError(
                f"A change to the operands' tolerations may restart the driver on {', '.join(lacking)}, "
                "which ends the GPU pods there. "
                "Consent with restart_drivers (in the role: gpu_tenancy_restart_drivers)."
            )

    def add_rollout(
        self, cluster: Cluster, record: GuardRecord, options: GuardOptions, joining: Collection[str] = ()
    ) -> None:
        """Taints are set after the rollout, so a missing taint may mean that a killed run left it unfinished."""
        policy = self.stack.policy
        if not policy or not (self.old_tolerations or any(self.stack.vendors[n] == "nvidia" for n in self.taints)):
            return
        if any(each.id in record.tolerations for each in lists_in(CLUSTER_POLICY, policy, {})):
            changes = [*toleration_changes(self.tolerations), *toleration_changes(self.old_tolerations, remove=True)]
            unchanged = Change(CLUSTER_POLICY, policy, {}, exists=True)
            change = next((each for each in changes if each.kind == CLUSTER_POLICY), unchanged)
            self.rollout = checked_rollout(cluster, self.stack, change, options, joining)
            self.warnings += self.rollout.warnings

    def apply(self, cluster: Cluster, record: GuardRecord, timeout: float) -> None:
        """The settings go one at a time, each awaited on every node, since the next relies on it."""
        stack, spec = self.stack, dig(self.stack.policy, "spec", default={})
        # A killed run may have written a setting without waiting for it to reach the nodes.
        for step in self.env if self.pending_env or not record.since else ():
            setting = step[0]
            apply_changes(cluster, self.env_change([step]), check_mode=False)
            earlier = entry_of(spec, setting) or record.replaced.get(setting.id)
            arrived = wait_for_setting(cluster, stack, step, earlier, stack.working("nvidia"), timeout)
            if setting == ACCEPT_VARIABLE and (step in self.pending_env or not record.since):
                record.since = arrived or timestamp()
        apply_changes(cluster, toleration_changes(self.tolerations), check_mode=False)
        if self.taints:
            wait_for_tolerations(cluster, stack, self.taints, timeout)
            self.warnings += self.rollout.finish() if self.rollout else []
        apply_changes(cluster, self.later_taints, check_mode=False)
        if self.old_rule:
            cluster.delete(NFD_RULE, self.old_rule)
        for name in self.taints:
            set_taint(cluster, name, stack.vendors[name])
        for name in self.untaints:
            set_taint(cluster, name, None, self.from_nfd[name])
        apply_changes(cluster, toleration_changes(self.old_tolerations, remove=True), check_mode=False)
        if self.old_tolerations and self.rollout:
            self.warnings += self.rollout.finish()
        self.own.apply(cluster)
