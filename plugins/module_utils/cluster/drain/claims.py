"""Dynamic Resource Allocation in a simulation: which devices a pod's claims can have on a node, and who holds them."""

from __future__ import annotations

from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...kube.dra.cel import selects
from ...kube.dra.claims import Claim, PodClaim, Request
from ...kube.dra.devices import Device
from .model import Cause, Pod, Snapshot, Taint, Toleration

ANY_NODE = ""
# How many devices one search may try. Only claims for many overlapping parts of cards get near it.
SEARCH_STEPS = 5000
BY_HAND = "Check by hand that another node has devices for it."


def _doubt(text: str) -> Cause:
    return Cause("unknown-scheduling", text, BY_HAND, certain=False)


@dataclass
class _Offer:
    """The devices that may match a request. `doubt` says why fewer may, or why some cannot be counted."""

    by_node: dict[str, list[Device]] = field(default_factory=lambda: defaultdict(list))
    uncounted_on: set[str] = field(default_factory=set)  # these nodes are taken to have enough
    doubt: str = ""


class _Holding(NamedTuple):
    node: str
    devices: tuple[Device, ...]
    users: int


def _why_uncounted(device: Device) -> str:
    if not device.node:
        return f"the device {device.id.name}, which is not one node's own"
    if device.is_shareable:
        return f"how much of the shared device {device.id.name} on {device.node} is left"
    return "" if device.is_pool_complete else f"ResourceSlices that the driver on {device.node} has not yet published"


class ClaimLayout:
    """The claims as they stand. Where they may not be read, any node is taken to have devices for them."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._dra = snapshot, snapshot.dra
        self._offers: dict[tuple[str, tuple[str, ...]], _Offer] = {}
        self.holdings: dict[str, _Holding] = {}
        self.taken: dict[str, tuple[Device, ...]] = {}
        if not self._dra:
            return
        # As with its room, a pod that is about to be gone holds no device.
        users: Counter[str] = Counter()
        for pod in (pod for pod in snapshot.pods if pod.node):
            users.update({own.name: int(bool(pod.requests)) for own in pod.device_claims})
        for claim in self._dra.claims.values():
            if claim.is_allocated and (users.get(claim.name, 1) or claim.is_pinned):
                devices = tuple(filter(None, map(self._dra.devices.get, claim.devices)))
                self.holdings[claim.name] = _Holding(claim.node, devices, users[claim.name] + claim.is_pinned)
                self.taken[claim.node] = (*self.taken.get(claim.node, ()), *devices)

    def claim(self, own: PodClaim) -> Claim | None:
        return (self._dra.claims.get(own.name) or self._dra.templates.get(own.template)) if self._dra else None

    def offer(self, request: Request) -> _Offer:
        key = (request.device_class, request.selectors)
        if key not in self._offers:
            assert self._dra
            self._offers[key] = offer = _Offer()
            of_class = self._dra.classes.get(request.device_class)
            for device in () if of_class is None else self._dra.devices.values():
                if (matches := selects((*(of_class or ()), *request.selectors), device)) is False:
                    continue
                offer.by_node[device.node].append(device)
                if why := _why_uncounted(device):
                    offer.uncounted_on.add(device.node)
                if matches is None:
                    why = "a CEL selector that the forecast cannot evaluate"
                offer.doubt = offer.doubt or why
        return self._offers[key]

    def why_unready(self, pod: Pod) -> Iterator[Cause]:
        """For a new pod: what keeps it from its devices, or may, however many are free."""
        for own in pod.device_claims:
            what = f"claim template {own.template}" if own.template else f"claim {own.name}"
            if error := self._snapshot.unreadable.get("ResourceClaim"):
                yield Cause("unreadable", f"its {what} is unknown: {error}", "Allow that list.", certain=False)
            elif (claim := self.claim(own)) is None or (claim.is_deleted and not own.template):
                yield Cause("claim-missing", f"its {what} has been deleted", "Create it again.")
            else:
                yield from (_doubt(f"its {what} depends on {doubt}") for doubt in self._doubts(claim))

    def _doubts(self, claim: Claim) -> Iterator[str]:
        if claim.has_constraints:
            yield "constraints between its devices"
        for request in (request for alternatives in claim.requests for request in alternatives):
            if doubt := "the capacity that it asks for" if request.asks_capacity else self.offer(request).doubt:
                yield doubt


def _is_tolerated(device: Device, request: Request) -> bool:
    taints = (Taint(taint["key"], taint.get("value", ""), taint["effect"]) for taint in device.taints)
    return all(any(Toleration.read(each).covers(taint) for each in request.tolerations) for taint in taints)


class _TooLongError(Exception):
    pass


class _Search:
    """As in the scheduler: requests, their alternatives and the devices in order, and back a step at a dead end."""

    def __init__(self, layout: ClaimLayout, node: str, taken: Sequence[Device]) -> None:
        self._layout, self._node, self._taken, self._steps = layout, node, tuple(taken), 0

    def meet(self, requests: Sequence[Sequence[Request]], got: tuple[Device, ...] = ()) -> list[list[Device]] | None:
        """For each request the devices that it takes."""
        if not requests:
            return []
        for request in requests[0]:
            for devices in self._choices(request, (*self._taken, *got)):
                if (others := self.meet(requests[1:], (*got, *devices))) is not None:
                    return [devices, *others]
        return None

    def _choices(self, request: Request, taken: tuple[Device, ...]) -> Iterator[list[Device]]:
        offer = self._layout.offer(request)
        matching = offer.by_node.get(self._node, [])
        usable = [device for device in matching if _is_tolerated(device, request)]
        # With a selector in doubt, "all" may be as few as one.
        count = request.count_asked or (1 if offer.doubt else len(matching))
        if offer.uncounted_on & {self._node, ANY_NODE} or (request.is_admin and 0 < count <= len(usable)):
            yield []
        elif count:
            yield from self._combinations([device for device in usable if device not in taken], count, taken)

    def _combinations(self, free: list[Device], count: int, taken: tuple[Device, ...]) -> Iterator[list[Device]]:
        if not count:
            yield []
            return
        free = [device for device in free if device.has_counters_beside(taken)]
        for index, device in enumerate(free[: max(0, len(free) - count + 1)]):
            self._steps += 1
            if self._steps > SEARCH_STEPS:
                raise _TooLongError
            for others in self._combinations(free[index + 1 :], count - 1, (*taken, device)):
                yield [device, *others]


class Allocator:
    """One simulation's changes to the layout. A claim keeps its devices until the last pod that uses it has left."""

    def __init__(self, layout: ClaimLayout) -> None:
        self._layout = layout
        self._holdings: ChainMap[str, _Holding | None] = ChainMap({}, layout.holdings)  # type: ignore[arg-type]
        self._taken = ChainMap({}, layout.taken)
        self.doubts: dict[Pod, Cause] = {}

    def tied_claim(self, pod: Pod, node: str) -> str:
        """The name of a claim of the pod that other pods keep on another node."""
        held = ((own.name, self._holdings.get(own.name)) for own in pod.device_claims)
        return next((name for name, holding in held if holding and holding.node not in (node, ANY_NODE)), "")

    def _allocation(self, pod: Pod, node: str) -> dict[str, list[Device]] | None:
        """The devices for each claim that has none yet."""
        new = {own.name: self._layout.claim(own) for own in pod.device_claims if not self._holdings.get(own.name)}
        requests = [(name, request) for name, claim in new.items() if claim for request in claim.requests]
        allocation: dict[str, list[Device]] = {name: [] for name, claim in new.items() if claim}
        try:
            found = _Search(self._layout, node, self._taken.get(node, ())).meet([request for _, request in requests])
        except _TooLongError:
            self.doubts[pod] = _doubt(f"its claims have too many combinations of devices on {node} to try")
            return allocation
        for (name, _), devices in zip(requests, found or ()):
            allocation[name] += devices
        return None if found is None else allocation

    def obstacle(self, pod: Pod, node: str) -> str:
        if self.tied_claim(pod, node):
            return "shared-claim"
        return "no-device" if self._allocation(pod, node) is None else ""

    def take(self, pod: Pod, node: str) -> None:
        for name, devices in (self._allocation(pod, node) or {}).items():
            self._holdings[name] = _Holding(node, tuple(devices), 0)
            self._taken[node] = (*self._taken.get(node, ()), *devices)
        self._count_users(pod, 1)

    def release(self, pod: Pod) -> None:
        if pod.requests:
            self._count_users(pod, -1)

    def _count_users(self, pod: Pod, step: int) -> None:
        for name in {own.name for own in pod.device_claims}:
            if not (holding := self._holdings.get(name)):
                continue
            self._holdings[name] = holding._replace(users=users) if (users := holding.users + step) else None
            if not users:
                self._taken[holding.node] = tuple(d for d in self._taken[holding.node] if d not in holding.devices)
