"""The data that a drain or a removal would lose, and that nobody has agreed to lose yet."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from ...cluster.drain.parsing import DEFAULT_JOB_RETRIES
from ...cluster.drain.reading import CONTROLLERS, VOLUME
from ...cluster.eviction import must_leave
from ...cluster.operators import USUAL_NAMESPACES, namespace_of
from ...kube.client import ApiError, Cluster
from ...kube.kinds import Object
from ...kube.objects import (
    controller_of,
    dig,
    full_name,
    is_ours,
    is_platform,
    is_terminating,
    labels_of,
    name_of,
    owners_of,
)
from ...kube.quantities import has_finished
from ...kube.selectors import NODE_NAME, node_selector_terms


def _reachable_from(volume: Object, nodes: Mapping[str, Object]) -> set[str]:
    terms = node_selector_terms(dig(volume, "spec", "nodeAffinity", "required", default={}))
    return {name for name, node in nodes.items() if any(t.matches({**labels_of(node), NODE_NAME: name}) for t in terms)}


def _names_node(volume: Object, node: Object) -> bool:
    """As the volumes of LVM Storage and other local CSI drivers do. A zone's volume outlives the zone's last node."""
    terms = node_selector_terms(dig(volume, "spec", "nodeAffinity", "required", default={}))
    names = {name_of(node), labels_of(node).get("kubernetes.io/hostname")}
    return any(names & rule.values for term in terms for rule in term.anchors)


def _claims_of(pods: Iterable[Object]) -> Iterator[str]:
    for pod in pods:
        for volume in dig(pod, "spec", "volumes", default=()):
            claim = dig(volume, "persistentVolumeClaim", "claimName")
            if claim or "ephemeral" in volume:
                yield f"{pod['metadata']['namespace']}/{claim or name_of(pod) + '-' + volume['name']}"


def _scratch_data(pod: Object) -> Iterator[str]:
    volumes = dig(pod, "spec", "volumes", default=())
    folders = [volume["name"] for volume in volumes if "emptyDir" in volume and not dig(volume, "emptyDir", "medium")]
    if folders and not is_platform(pod["metadata"]["namespace"]):
        yield f"{full_name(pod)} loses the data in its emptyDir {', '.join(folders)}."


class DataAtRisk:
    """`leaving` are the nodes that go together. With `for_good` they do not come back."""

    def __init__(self, cluster: Cluster, nodes: Mapping[str, Object], leaving: Collection[str], for_good: bool) -> None:
        self._cluster, self._nodes, self._leaving, self._for_good = cluster, nodes, set(leaving), for_good

    @cached_property
    def _claimed_volumes(self) -> list[Object] | None:
        """None if they cannot be read. A released volume that is retained still has its claim, and its data."""
        try:
            return [volume for volume in self._cluster.items(VOLUME) if dig(volume, "spec", "claimRef")]
        except ApiError as error:
            if error.status != 403:
                raise
            return None

    def on(self, name: str, pods: Sequence[Object]) -> list[str]:
        evicted = [pod for pod in pods if must_leave(pod) and not is_terminating(pod)]
        staying = [pod for pod in pods if self._for_good and not (must_leave(pod) or has_finished(pod) or is_ours(pod))]
        return [
            *self._volumes(name, set(_claims_of(pods))),
            *(loss for pod in evicted for loss in self._pod(pod)),
            *(loss for pod in staying for loss in _scratch_data(pod) if not self._is_gpu_operand(pod)),
        ]

    def _is_gpu_operand(self, pod: Object) -> bool:
        return any(pod["metadata"]["namespace"] == namespace_of(self._cluster, package) for package in USUAL_NAMESPACES)

    def _volumes(self, name: str, claims_in_use: Collection[str]) -> Iterator[str]:
        if self._claimed_volumes is None:
            yield "Its local volumes are unknown: these credentials may not list persistentvolumes."
        for volume in self._claimed_volumes or ():
            spec = volume["spec"]
            claim = f"{spec['claimRef'].get('namespace')}/{spec['claimRef'].get('name')}"
            reachable = _reachable_from(volume, self._nodes)
            is_a_path = "local" in spec or "hostPath" in spec
            is_pinned = name in reachable and reachable <= self._leaving
            if (is_a_path and claim in claims_in_use) or (
                is_pinned and (is_a_path or _names_node(volume, self._nodes[name]))
            ):
                fate = "" if self._for_good else ", out of reach until the node is back"
                yield f"PersistentVolume {name_of(volume)}, claimed by {claim}, has its data on this node alone{fate}."

    def _pod(self, pod: Object) -> Iterator[str]:
        namespace, controller = pod["metadata"]["namespace"], controller_of(pod)
        # Operators recreate their guard and catalog pods without being their controller.
        is_operators = is_platform(namespace) and (owners_of(pod) or labels_of(pod).get("app") == "guard")
        if is_ours(pod) or is_operators:
            return
        if not controller:
            yield f"{full_name(pod)} has no controller, so nothing recreates it."
        elif controller["kind"] == "Job":
            yield from self._job(pod, controller["name"])
        yield from _scratch_data(pod)

    def _job(self, pod: Object, name: str) -> Iterator[str]:
        try:
            job = self._cluster.get(CONTROLLERS["Job"], name, pod["metadata"]["namespace"])
        except ApiError as error:
            if error.status != 403:
                raise
            yield f"It is unknown whether {full_name(pod)} is recreated: these credentials may not get jobs."
            return
        limit = dig(job, "spec", "backoffLimit", default=DEFAULT_JOB_RETRIES)
        if dig(job, "status", "failed", default=0) >= limit and not _ignores_evictions(job):
            yield f"{full_name(pod)} belongs to a Job with no retry left, so nothing recreates it."


def _ignores_evictions(job: Object | None) -> bool:
    rules = dig(job, "spec", "podFailurePolicy", "rules", default=())
    conditions = (c for rule in rules if rule["action"] == "Ignore" for c in rule.get("onPodConditions") or ())
    return any(condition["type"] == "DisruptionTarget" for condition in conditions)
