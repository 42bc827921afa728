"""The writes and waits of a removal. Each may be taken again after a kill."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...cluster.later_nodes.node_rules import POOL_LABEL
from ...gpu.dra import NO_DRA
from ...kube.client import Cluster
from ...kube.custom_resources import Change, apply_changes
from ...kube.diffs import creation_diff, deletion_diff, object_diff
from ...kube.kinds import CONFIG_MAP, DAEMON_SET, NAMESPACE, NODE, POD, Object
from ...kube.objects import dig, full_name, is_terminating, labels_of, name_of
from ...kube.own_namespace import ensure_own_namespace
from ...kube.selectors import Selector, label_selector
from ...kube.waiter import Pending, Watch, wait_for
from ...wording import listing
from ..monitoring.writes import Edit, in_words
from .components import Component, Target
from .node_cleanup import NodeCleanup
from .verdicts import offering_nodes


class Step:
    def changes(self) -> list[tuple[str, Object]]:
        """Each in words and as a diff. A wait has none."""
        return []

    def take(self, cluster: Cluster, timeout: float) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Delete(Step):
    target: Target

    def changes(self) -> list[tuple[str, Object]]:
        return [] if is_terminating(self.target.item) else [(f"delete {self.target}", deletion_diff(*self.target))]

    def take(self, cluster: Cluster, timeout: float) -> None:
        if not is_terminating(self.target.item):
            cluster.delete(*self.target)


@dataclass(frozen=True)
class Restore(Step):
    """Undoes an edit for the monitoring to an object that stays."""

    edit: Edit

    def changes(self) -> list[tuple[str, Object]]:
        return [(in_words(self.edit), self.edit.diff)]

    def take(self, cluster: Cluster, timeout: float) -> None:
        self.edit.apply(cluster)


@dataclass(frozen=True)
class SaveRecord(Step):
    item: Object

    def changes(self) -> list[tuple[str, Object]]:
        return [(f"write {Target(CONFIG_MAP, self.item)}", creation_diff(CONFIG_MAP, self.item))]

    def take(self, cluster: Cluster, timeout: float) -> None:
        ensure_own_namespace(cluster)
        if not cluster.create_if_absent(CONFIG_MAP, self.item):
            cluster.patch(CONFIG_MAP, self.item, {"data": self.item["data"]})


@dataclass(frozen=True)
class DisablePruner(Step):
    """If its job fails, NFD's finalizer stays for good. The removal clears the nodes itself."""

    instance: Target

    def changes(self) -> list[tuple[str, Object]]:
        diff = object_diff(*self.instance, {"prunerOnDelete": True}, {"prunerOnDelete": False})
        return [(f"turn off prunerOnDelete in {self.instance}", diff)]

    def take(self, cluster: Cluster, timeout: float) -> None:
        kind, item = self.instance
        cluster.update(kind, name_of(item), self.instance.namespace, lambda _live: {"spec": {"prunerOnDelete": False}})


@dataclass(frozen=True)
class SelectByRole(Step):
    """Keeps a pool's nodes in it when NFD's labels go. Each has the role before the pool asks for it."""

    pool: Target
    role: str
    members: Sequence[str]

    @property
    def _selector(self) -> Selector:
        return label_selector(self.pool.item["spec"]["nodeSelector"])

    def changes(self) -> list[tuple[str, Object]]:
        diff = object_diff(*self.pool, self.pool.item["spec"]["nodeSelector"], {"matchLabels": {self.role: ""}})
        return [(f"let {self.pool} select its nodes by {self.role}, and give them that label", diff)]

    def take(self, cluster: Cluster, timeout: float) -> None:
        label = {"metadata": {"labels": {self.role: ""}}}
        # A node may have joined while the operands ended.
        present = [name_of(node) for node in cluster.items(NODE) if self._selector.matches(labels_of(node))]
        for name in dict.fromkeys((*self.members, *present)):
            cluster.update(NODE, name, None, lambda node: {} if labels_of(node).get(self.role) == "" else label)
        selector = {"matchLabels": {POOL_LABEL: None, self.role: ""}, "matchExpressions": None}
        cluster.patch(*self.pool, {"spec": {"nodeSelector": selector}})


@dataclass(frozen=True)
class EditMachines(Step):
    """A change to a MachineSet or a Machine that replaces no node."""

    description: str
    change: Change

    def changes(self) -> list[tuple[str, Object]]:
        return [(self.description, self.change.diff)]

    def take(self, cluster: Cluster, timeout: float) -> None:
        apply_changes(cluster, [self.change], check_mode=False)


@dataclass(frozen=True)
class CleanNodes(Step):
    cleanup: NodeCleanup
    nodes: Sequence[Object]

    def changes(self) -> list[tuple[str, Object]]:
        return [(f"take the stack's marks off Node {name_of(node)}", self.cleanup.diff(node)) for node in self.nodes]

    def take(self, cluster: Cluster, timeout: float) -> None:
        for node in self.nodes:
            cluster.update(NODE, name_of(node), None, self.cleanup.patch)


def _obstacle(target: Target) -> str:
    conditions = dig(target.item, "status", "conditions", default=()) if target.kind == NAMESPACE else ()
    said = [each.get("message", "") for each in conditions if each.get("status") == "True"]
    if finalizers := target.item["metadata"].get("finalizers"):
        said.append(f"it has the finalizer {', '.join(finalizers)}")
    place = f" -n {target.namespace}" if target.namespace else ""
    command = f"oc describe {target.kind.plural} {name_of(target.item)}{place}"
    return f"{target} is still there{': ' if said else ''}{'; '.join(said)}. See `{command}`."


@dataclass(frozen=True)
class AwaitDeletion(Step):
    target: Target

    def take(self, cluster: Cluster, timeout: float) -> None:
        kind, item = self.target

        def judge(found: list[Object]) -> bool | Pending:
            live = [Target(kind, each) for each in found if self.target.uid in ("", each["metadata"]["uid"])]
            return Pending(_obstacle(live[0])) if live else True

        if cluster.get(kind, name_of(item), self.target.namespace):
            watch = Watch(kind, self.target.namespace, field_selector=f"metadata.name={name_of(item)}")
            wait_for(cluster, f"{self.target} to go", [watch], judge, timeout)


def _still_running(pods: Sequence[Object]) -> Pending:
    places = [f"{full_name(pod)} on {pod['spec'].get('nodeName', 'no node')}" for pod in pods]
    return Pending(f"{listing(places)} has not ended. See `oc get pods -n {pods[0]['metadata']['namespace']} -o wide`.")


@dataclass(frozen=True)
class AwaitPods(Step):
    what: str
    selector: str

    def take(self, cluster: Cluster, timeout: float) -> None:
        watch = Watch(POD, label_selector=self.selector)
        wait_for(cluster, f"{self.what} to end", [watch], lambda pods: _still_running(pods) if pods else True, timeout)


@dataclass(frozen=True)
class AwaitOperands(Step):
    component: Component
    namespace: str

    def _judge(self, daemon_sets: list[Object], pods: list[Object], nodes: list[Object]) -> bool | Pending:
        if running := self.component.operands(daemon_sets, pods):
            return _still_running(running)
        if sets := [full_name(item) for item in daemon_sets if self.component.owns(item)]:
            return Pending(f"DaemonSet {listing(sets)} is still there. See `oc get daemonsets -n {self.namespace}`.")
        if offering := offering_nodes(nodes, self.component.vendor, NO_DRA):
            return Pending(
                f"the GPUs of {listing(offering)} are still on offer. If a device plugin of yours does that, remove it."
            )
        return True

    def take(self, cluster: Cluster, timeout: float) -> None:
        watches = [Watch(DAEMON_SET, self.namespace), Watch(POD, self.namespace), Watch(NODE)]
        wait_for(cluster, f"the operands of {self.component.title} to end", watches, self._judge, timeout)
