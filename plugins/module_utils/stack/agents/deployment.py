"""Creates, updates and deletes an agent's objects. Every change is dry-run before the first write."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...errors import GpuFleetError
from ...gpu.affinity import NODE_KINDS
from ...kube.client import ApiError, Cluster
from ...kube.diffs import object_diff, step_diff
from ...kube.kinds import DAEMON_SET, NAMESPACE, NODE, POD, SECRET, SERVICE_ACCOUNT, Kind, Object
from ...kube.merging import merge_patch
from ...kube.objects import MANAGED_BY, annotations_of, full_name, labels_of, name_of, owners_of
from ...kube.ownership import gitops_owner
from ...kube.scc import host_access, own_user
from ...kube.version import numbers_of
from ...kube.waiter import Watch, wait_for
from .admission import CONSENT_ADVICE, SETTLES_WITHIN, refuse_by_guard, refuse_by_level, try_pods
from .manifests import OLD_RESTRICTED, RESTRICTED, ROLE_BINDING, Agent
from .nvidia_access import nvidia_access
from .rollout import judge_rollout

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
# The Kubernetes of OpenShift 4.11
FIRST_WITH_SECCOMP = (1, 24)


@dataclass(frozen=True)
class Change:
    """Creates without `before`, and deletes without `after`."""

    kind: Kind
    before: Object | None
    after: Object | None

    @property
    def text(self) -> str:
        verb = "create" if self.before is None else "delete" if self.after is None else "update"
        return f"{verb} {self.kind.name} {full_name(self.before or self.after or {})}"

    def make(self, cluster: Cluster) -> None:
        if self.before and self.after:
            cluster.patch(self.kind, self.before, merge_patch(_content(self.before), _content(self.after)))
        elif self.before:
            cluster.delete(self.kind, self.before)
        elif self.after:
            cluster.create_if_absent(self.kind, self.after)

    def as_diff(self) -> Object:
        # A retired DaemonSet and its backup may hold secrets of someone else's.
        if not (self.after and _content(self.after)):
            return step_diff(self.text)
        return object_diff(self.kind, self.after, self.before and _content(self.before), _content(self.after))


def _content(item: Object) -> Object:
    return {key: item[key] for key in ("spec", "roleRef", "subjects") if key in item}


def restricted_context(kubernetes_version: str) -> Object:
    release = numbers_of(kubernetes_version)
    return OLD_RESTRICTED if release and release < FIRST_WITH_SECCOMP else RESTRICTED


class _Planner:
    def __init__(self, cluster: Cluster, agent: Agent) -> None:
        self._cluster = cluster
        self._agent = agent
        self._namespace = cluster.get(NAMESPACE, agent.namespace)
        self.warnings: list[str] = []

    def _is_ours(self, item: Object | None) -> bool:
        return item is not None and self._agent.labels.items() <= labels_of(item).items()

    def _ours(self, kind: Kind, name: str) -> Object | None:
        found = self._cluster.get(kind, name, self._agent.namespace)
        if found and not self._is_ours(found):
            raise GpuFleetError(
                f"{kind.name} {full_name(found)} exists and was not made for this agent, so it is left alone. "
                "Give the agent another name."
            )
        return found

    def _removal(self, kind: Kind, name: str) -> Iterator[Change]:
        if self._is_ours(found := self._cluster.get(kind, name, self._agent.namespace)):
            yield Change(kind, found, None)

    def removals(self, kept: Sequence[str]) -> list[Change]:
        """Deletes the DaemonSets whose kind of node has no image now, and the objects that no DaemonSet needs."""
        agent = self._agent
        doomed = [(DAEMON_SET, f"{agent.name}-{kind}") for kind in NODE_KINDS if kind not in kept]
        doomed += [] if kept and agent.privileged else [(ROLE_BINDING, name_of(agent.privileges()))]
        doomed += [] if kept else [(SERVICE_ACCOUNT, agent.name)]
        return [change for kind, name in doomed for change in self._removal(kind, name)]

    def daemon_sets(self) -> list[Object]:
        agent = self._agent
        watches = "nvidia" in agent.management_libraries and "nvidia" in agent.images
        nvidia = nvidia_access(self._cluster, agent.namespace) if watches else None
        self.warnings += [nvidia.warning] if nvidia and nvidia.warning else []
        restricted = restricted_context(self._cluster.request("GET", "/version").get("gitVersion", ""))
        return [agent.daemon_set(kind, nvidia, restricted | own_user(self._namespace)) for kind in agent.images]

    def writes(self, daemon_sets: Sequence[Object]) -> Iterator[Change]:
        agent, namespace = self._agent, self._namespace
        refuse_by_guard(self._cluster, agent.namespace, daemon_sets)
        if namespace:
            refuse_by_level(namespace, daemon_sets)
        else:
            yield Change(NAMESPACE, None, agent.own_namespace())
        account = self._cluster.get(SERVICE_ACCOUNT, agent.name, agent.namespace)
        if agent.privileged and agent.name in ("default", "builder", "deployer"):
            raise GpuFleetError(f"Other pods use the service account {agent.name}. Give the agent another name.")
        if account is None:
            yield Change(SERVICE_ACCOUNT, None, agent.service_account())
        if agent.privileged:
            binding, wanted = self._ours(ROLE_BINDING, name_of(agent.privileges())), agent.privileges()
            if binding is None or _content(binding) != _content(wanted):
                yield Change(ROLE_BINDING, binding, wanted)
        for wanted in daemon_sets:
            if live := self._ours(DAEMON_SET, name_of(wanted)):
                yield from self._update(live, wanted)
            else:
                self._try_new(wanted, has_namespace=bool(namespace))
                yield Change(DAEMON_SET, None, wanted)

    def _try_new(self, wanted: Object, has_namespace: bool) -> None:
        """The server can validate an object only if its namespace exists."""
        elsewhere = {**wanted, "metadata": {"generateName": "trial-", "namespace": "default"}}
        try:
            self._cluster.create(DAEMON_SET, wanted if has_namespace else elsewhere, dry_run=True)
        except ApiError as error:
            if has_namespace or error.status != 403:
                raise

    def _update(self, live: Object, wanted: Object) -> Iterator[Change]:
        """The server fills in defaults and respells quantities, so its dry run is what gets compared."""
        template = json.loads(json.dumps(wanted["spec"]["template"]))
        if restarted := annotations_of(live["spec"]["template"]).get(RESTARTED_AT):
            template["metadata"]["annotations"][RESTARTED_AT] = restarted
        metadata = {key: value for key, value in live["metadata"].items() if key != "resourceVersion"}
        body = {**live, "metadata": metadata, "spec": {**live["spec"], "template": template}}
        path = DAEMON_SET.path(name_of(live), self._agent.namespace)
        would_be = self._cluster.request("PUT", path, body, {"dryRun": "All", "fieldValidation": "Strict"})
        if would_be["spec"] != live["spec"]:
            yield Change(DAEMON_SET, live, would_be)

    def retirements(self, names: Sequence[str]) -> Iterator[Change]:
        for typed in dict.fromkeys(filter(None, map(str.strip, names))):
            namespace, _, name = typed.rpartition("/")
            earlier = self._cluster.get(DAEMON_SET, name, namespace or self._agent.namespace) if name else None
            if earlier is None:
                continue
            if self._is_ours(earlier) and earlier["metadata"]["namespace"] == self._agent.namespace:
                raise GpuFleetError(f"DaemonSet {full_name(earlier)} is this agent's own, so it cannot be retired.")
            owners = [f"{o['kind']} {o['name']}" for o in owners_of(earlier)]
            if owner := gitops_owner(earlier) or next(iter(owners), None):
                raise GpuFleetError(f"{owner} would bring DaemonSet {full_name(earlier)} back. Remove it there.")
            yield Change(SECRET, None, _backup(earlier))
            yield Change(DAEMON_SET, earlier, None)


def _backup(daemon_set: Object) -> Object:
    metadata = daemon_set["metadata"]
    kept = {"labels": labels_of(daemon_set), "annotations": annotations_of(daemon_set)}
    manifest = DAEMON_SET.new(metadata["name"], metadata["namespace"], metadata=kept, spec=daemon_set["spec"])
    return SECRET.new(
        f"retired-{metadata['name'][:200]}-{metadata['uid'][:8]}",
        metadata["namespace"],
        metadata={"labels": MANAGED_BY},
        stringData={"daemonset.json": json.dumps(manifest, indent=1)},
    )


def _wait(cluster: Cluster, agent: Agent, wanted: Sequence[Object], timeout: float) -> dict[str, int]:
    selector = ",".join(f"{label}={value}" for label, value in agent.labels.items())
    watches = [Watch(DAEMON_SET, agent.namespace, selector), Watch(POD, agent.namespace, selector), Watch(NODE)]
    return wait_for(cluster, f"the agent {agent.name}", watches, partial(judge_rollout, wanted), timeout)


def _prepare(
    cluster: Cluster,
    agent: Agent,
    identity: Sequence[Change],
    daemon_sets: Sequence[Object],
    params: Mapping[str, Any],
    check_mode: bool,
) -> list[str]:
    """Creates the service account and its bindings, and dry-runs the pods with them. Returns warnings."""
    if check_mode and identity:
        used = sorted({field for item in daemon_sets for field in host_access(item["spec"]["template"]["spec"])})
        return [f"The agent uses {', '.join(used)}. {CONSENT_ADVICE}"] if used and not agent.privileged else []
    for change in identity:
        change.make(cluster)
    try:
        return try_pods(
            cluster, daemon_sets, min(SETTLES_WITHIN, params["wait_timeout"] or SETTLES_WITHIN) if identity else 0
        )
    except GpuFleetError as error:
        error.result.update(changed=bool(identity))
        raise


def converge(cluster: Cluster, params: Mapping[str, Any], check_mode: bool, diff_mode: bool) -> dict[str, Any]:
    agent, present = Agent.from_params(params), params["state"] == "present"
    if present and not agent.images:
        raise GpuFleetError(f"Give an image for at least one of {', '.join(NODE_KINDS)} (gpu_agents_images).")
    planner = _Planner(cluster, agent)
    wanted = planner.daemon_sets() if present else []
    own = [*(planner.writes(wanted) if present else ()), *planner.removals([*agent.images] if present else [])]
    # The service account and its bindings come first, so that pods can be dry-run before any DaemonSet changes.
    identity = [change for change in own if present and change.kind is not DAEMON_SET]
    first, last = [change for change in own if change not in identity], list(planner.retirements(params["retire"]))
    if params["retire_first"]:
        first, last = [*last, *first], []
    changes = [*identity, *first, *last]
    result: dict[str, Any] = {"changed": bool(changes), "actions": [change.text for change in changes]}
    untried = wanted if changes else []
    result["warnings"] = planner.warnings + _prepare(cluster, agent, identity, untried, params, check_mode)
    nodes: dict[str, int] = {}
    if not check_mode:
        for change in first:
            change.make(cluster)
        try:
            nodes = _wait(cluster, agent, wanted, params["wait_timeout"]) if wanted and params["wait"] else {}
        except GpuFleetError as error:
            note = " The earlier DaemonSet was not retired; if the two cannot share a node, retire it first."
            raise GpuFleetError(f"{error}{note if last else ''}", changed=bool(identity or first)) from None
        for change in last:
            change.make(cluster)
    result["daemon_sets"] = [{"name": full_name(item), "nodes": nodes.get(name_of(item))} for item in wanted]
    return {**result, "diff": [change.as_diff() for change in changes]} if diff_mode else result
