"""What a forecast knows of a cluster. Objects compare by identity, and equal rules share an object, as cache keys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from ...kube.dra.claims import PodClaim
from ...kube.dra.reader import Dra
from ...kube.selectors import Selector

Amounts = dict[str, int]


class Cause(NamedTuple):
    """Why something cannot go on. An uncertain cause is one that the forecast cannot judge."""

    reason: str
    text: str
    remedy: str
    certain: bool = True


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


OUTDATED_BUDGET = Cause(
    "budget-stale",
    "its workload was scaled up, and once the budget notices, it wants more healthy pods than are left",
    "Find out why the new pods have not been made.",
    certain=False,
)
RECENT_EVICTION = Cause(
    "budget-stale",
    "it counts a Ready pod as evicted, as it may for two minutes when a new pod takes an evicted one's name",
    "Ask again in two minutes.",
    certain=False,
)
CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
NOT_READY = Taint("node.kubernetes.io/not-ready", "", "NoSchedule")


class Toleration(NamedTuple):
    key: str
    any_value: bool
    value: str
    effect: str

    @classmethod
    def read(cls, raw: Mapping[str, Any]) -> Toleration:
        return cls(raw.get("key", ""), raw.get("operator") == "Exists", raw.get("value", ""), raw.get("effect", ""))

    def covers(self, taint: Taint) -> bool:
        same_value = self.any_value or self.value == taint.value
        return self.key in ("", taint.key) and self.effect in ("", taint.effect) and same_value


@dataclass(eq=False)
class Node:
    name: str
    labels: dict[str, str]
    allocatable: Amounts
    taints: tuple[Taint, ...] = ()  # those that keep pods away, except the cordon's
    cordoned: bool = False
    ready: bool = True


@dataclass(frozen=True, eq=False)
class NodeRules:
    """Where a pod may run, whatever else runs there. Each inner tuple holds alternatives."""

    required: tuple[tuple[Selector, ...], ...] = ()
    volumes: tuple[tuple[Selector, ...], ...] = ()
    tolerations: tuple[Toleration, ...] = ()

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.covers(taint) for toleration in self.tolerations)


@dataclass(frozen=True, eq=False)
class PodTerm:
    """Some pods, counted by the value that their node has for the label `key`."""

    selector: Selector
    namespaces: frozenset[str] | None  # None: all
    key: str
    home: str  # the namespace of the pods that state this term

    def selects(self, pod: Pod) -> bool:
        return (self.namespaces is None or pod.namespace in self.namespaces) and self.selector.matches(pod.labels)


@dataclass(frozen=True, eq=False)
class Spread:
    term: PodTerm
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool


@dataclass(frozen=True, eq=False)
class PodRules:
    """Where a pod may run, given where other pods do."""

    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    doubt: Cause | None = None


NO_NODE_RULES, NO_POD_RULES = NodeRules(), PodRules()


class Port(NamedTuple):
    number: int
    protocol: str
    address: str  # empty: all

    def clashes_with(self, other: Port) -> bool:
        return self[:2] == other[:2] and (not self.address or not other.address or self.address == other.address)


class OwnerName(NamedTuple):
    kind: str  # with its API group, unless it is built in
    name: str
    uid: str


@dataclass(eq=False)
class Budget:
    name: str
    namespace: str
    selector: Selector
    limit: str  # as its author wrote it, such as "minAvailable: 2"
    expected: int
    desired: int
    healthy: int
    always_allows_unhealthy: bool = False
    operator: str = ""  # the kind of its owner
    fault: Cause | None = None  # why its status cannot be relied on
    # What `desired` becomes when the status is next computed, if that is more: scaling alone does not refresh it.
    desired_next: int | None = None
    # The names that its status lists as just evicted, and how many Ready pods `healthy` leaves out for that reason.
    disrupted: frozenset[str] = frozenset()
    uncounted: int = 0
    members: list[Pod] = field(default_factory=list)
    # Rook replaces this budget so that a host's other OSDs can follow the first. None: perhaps.
    swaps: bool | None = False
    # For Rook's budgets that guard the healthy OSDs: the OSDs that are down.
    waits_for: list[Pod] = field(default_factory=list)


@dataclass(eq=False)
class Pod:
    name: str
    namespace: str
    labels: dict[str, str]
    node: str
    requests: Amounts
    node_rules: NodeRules
    pod_rules: PodRules
    ports: tuple[Port, ...] = ()
    priority: int = 0
    may_preempt: bool = True
    owner: OwnerName | None = None
    stays: bool = False  # a drain leaves it alone
    ready: bool = True
    ignores_budgets: bool = False  # Pending, finished or terminating
    leaving: bool = False  # finished or terminating: its controller has already reacted
    trouble: str = ""  # why it is not Ready
    hold: Cause | None = None  # what keeps it on its node, budgets aside
    unmodelled: str = ""  # a part of its scheduling that the forecast does not simulate
    unstated: tuple[str, ...] = ()  # what a container lacks that a quota may demand, such as "limits.cpu"
    empty_dirs: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()  # for volumes
    device_claims: tuple[PodClaim, ...] = ()
    claimed_resources: tuple[str, ...] = ()  # requests that the last of those meets, and that are not in `requests`
    budgets: tuple[Budget, ...] = ()


@dataclass(eq=False)
class Controller:
    template: Pod
    obstacle: Cause | None = None  # why it makes no pod, or may not
    replicas: int | None = None
    ordered: bool = False  # a StatefulSet that makes a pod only while all before it are Ready
    revision: str = ""  # a StatefulSet's newest
    partition: int = 0
    retries: int | None = None  # how many more pods a Job may lose


@dataclass(frozen=True)
class Volume:
    required: tuple[tuple[Selector, ...], ...] = ()
    single_node: bool = False  # attaches to one node at a time


@dataclass(eq=False)
class Quota:
    """A quota that is exceeded, so that it may refuse an evicted pod's replacement."""

    name: str
    excess: Amounts
    judgeable: bool


@dataclass
class Snapshot:
    nodes: dict[str, Node]
    pods: list[Pod]
    budgets: list[Budget]
    controllers: dict[str, Controller] = field(default_factory=dict)  # by uid; Jobs, and those of pods with a budget
    volumes: dict[str, Volume] = field(default_factory=dict)  # by claim
    quotas: dict[str, list[Quota]] = field(default_factory=dict)  # by namespace
    demands: dict[tuple[str, str], str] = field(default_factory=dict)  # namespace and resource: the quota
    ceph_health: dict[str, str] = field(default_factory=dict)  # by namespace, where it is not HEALTH_OK
    unreadable: dict[str, str] = field(default_factory=dict)  # kind: the error
    dra: Dra | None = None  # None if no pod that may move has a claim, or they may not be read


Labelled = TypeVar("Labelled", Node, Pod)


class LabelIndex(Generic[Labelled]):
    def __init__(self, items: Iterable[Labelled]) -> None:
        self._items: list[Labelled] = list(items)
        self._by_key: dict[str, Mapping[str | None, list[Labelled]]] = {}

    def _by_value(self, key: str) -> Mapping[str | None, list[Labelled]]:
        if key not in self._by_key:
            self._by_key[key] = groups = defaultdict(list)
            for item in self._items:
                groups[item.labels.get(key)].append(item)
        return self._by_key[key]

    def select(self, selector: Selector) -> list[Labelled]:
        choices = [[self._by_value(a.key).get(value, []) for value in sorted(a.values)] for a in selector.anchors]
        fewest = min(choices, key=lambda groups: sum(map(len, groups)), default=[self._items])
        return [item for group in fewest for item in group if selector.matches(item.labels)]


def by_namespace(pods: Iterable[Pod]) -> dict[str, LabelIndex[Pod]]:
    groups = defaultdict(list)
    for pod in pods:
        groups[pod.namespace].append(pod)
    return {namespace: LabelIndex(group) for namespace, group in groups.items()}
