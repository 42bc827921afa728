"""Empties nodes through the Eviction API. All pods are retried in each round, so none waits behind another."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Callable

from ..kube.client import ApiError, Cluster
from ..kube.kinds import POD, Object
from ..kube.node_wait import NodeState, Outcome, Waiting, wait_for_nodes
from ..kube.objects import annotations_of, controller_of, dig, full_name, is_terminating, name_of, owners_of
from ..kube.waiter import Watch
from ..wording import listing

SECONDS_BETWEEN_TRIES = 3
# How often one controller may put a new pod on the cordoned node. The scheduler may pick another node next time.
MAX_RETURNS = 10
FIRST_MINOR_WITH_POLICY_V1 = 22


def must_leave(pod: Object) -> bool:
    """False for finished pods, and for those that belong to the node, such as a DaemonSet's."""
    return not (
        dig(pod, "status", "phase") in ("Succeeded", "Failed")
        or "kubernetes.io/config.mirror" in annotations_of(pod)
        or controller_of(pod).get("kind") == "DaemonSet"
    )


def holding_up(pods: Iterable[Object], kubelet_is_gone: bool) -> list[Object]:
    """Without a kubelet an evicted pod stays Terminating, until its Node is deleted."""
    return [pod for pod in pods if must_leave(pod) and not (kubelet_is_gone and is_terminating(pod))]


def pods_on(cluster: Cluster, name: str) -> list[Object]:
    return list(cluster.items(POD, fieldSelector=f"spec.nodeName={name}"))


class Evictor:
    """It does not wait for a terminating pod that `is_stuck`."""

    def __init__(
        self,
        cluster: Cluster,
        without_kubelet: Collection[str],
        is_stuck: Callable[[Object], bool] = lambda _pod: False,
    ) -> None:
        self._cluster, self._without_kubelet, self._is_stuck = cluster, without_kubelet, is_stuck
        minor = int(cluster.request("GET", "/version")["minor"].rstrip("+"))
        self._api_version = "policy/v1" if minor >= FIRST_MINOR_WITH_POLICY_V1 else "policy/v1beta1"
        self._tried_at: dict[str, float] = {}
        self._refusals: dict[str, str] = {}
        self._seen: dict[str, set[str]] = {}  # node: uids
        self._returns: Counter[tuple[str, str]] = Counter()  # by node and owner
        self.evicted: dict[str, dict[str, str]] = {}  # node: uid: pod

    def drain(self, names: Sequence[str], timeout: float) -> dict[str, Outcome]:
        def judge(open_names: Sequence[str], *lists: list[Object]) -> dict[str, NodeState]:
            return {name: self._round(name, pods) for name, pods in zip(names, lists) if name in open_names}

        watches = [Watch(POD, field_selector=f"spec.nodeName={name}") for name in names]
        return wait_for_nodes(self._cluster, "the drain", names, watches, judge, timeout)

    def _round(self, name: str, pods: list[Object]) -> NodeState:
        left = [pod for pod in holding_up(pods, name in self._without_kubelet) if not self._is_stuck(pod)]
        if returning := self._keeps_returning(name, left):
            return Outcome(
                False,
                f"{returning} keeps putting new pods on {name}: they tolerate the cordon or name the node. "
                "Narrow their tolerations or scale it down, then run this again.",
            )
        for pod in left:
            if not is_terminating(pod) and (forbidden := self._try(name, pod)):
                return Outcome(False, forbidden)
        if not left:
            return Outcome(True, "empty")
        refused = [pod for pod in left if not is_terminating(pod) and pod["metadata"]["uid"] in self._refusals]
        if refused:
            answer = self._refusals[refused[0]["metadata"]["uid"]]
            return Waiting(f"may not evict {listing(list(map(full_name, refused)))}", answer)
        return Waiting(
            f"still terminating: {listing(list(map(full_name, left)))}",
            f"Look for a finalizer or a long grace period with `oc describe pod -n {left[0]['metadata']['namespace']} "
            f"{name_of(left[0])}`.",
        )

    def _keeps_returning(self, node: str, pods: list[Object]) -> str | None:
        seen = self._seen.setdefault(node, {pod["metadata"]["uid"] for pod in pods})
        for pod in pods:
            if pod["metadata"]["uid"] not in seen:
                seen.add(pod["metadata"]["uid"])
                for reference in owners_of(pod):
                    owner = f"{reference['kind']} {pod['metadata']['namespace']}/{reference['name']}"
                    self._returns[node, owner] += 1
                    if self._returns[node, owner] > MAX_RETURNS:
                        return owner
        return None

    def _try(self, node: str, pod: Object) -> str | None:
        """Returns an error that a retry cannot overcome, if there is one."""
        uid, namespace = pod["metadata"]["uid"], pod["metadata"]["namespace"]
        if time.monotonic() < self._tried_at.get(uid, float("-inf")) + SECONDS_BETWEEN_TRIES:
            return None
        self._tried_at[uid] = time.monotonic()
        eviction = {
            "apiVersion": self._api_version,
            "kind": "Eviction",
            "metadata": {"name": name_of(pod), "namespace": namespace},
            # A StatefulSet's next pod has the same name, on another node.
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        try:
            self._cluster.request("POST", f"{POD.path(name_of(pod), namespace)}/eviction", eviction, retry=False)
        except ApiError as error:
            if error.status == 401 or (error.status == 403 and "cannot create resource" in str(error)):
                return str(error)
            # Even 403 and 500 are temporary: a namespace finishes terminating, and Rook's budgets overlap briefly.
            if error.status not in (404, 409):
                self._refusals[uid] = str(error)
            return None
        self._refusals.pop(uid, None)
        self.evicted.setdefault(node, {})[uid] = full_name(pod)
        return None
