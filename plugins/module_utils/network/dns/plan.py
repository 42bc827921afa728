"""Decides which records to add and remove, and which wishes to refuse. The same for every provider."""

from __future__ import annotations

import contextlib
import ipaddress
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

from ...errors import GpuFleetError
from .names import is_clusters_own, parent, reverse_name

ADDRESS_TYPES = ("A", "AAAA")
CLUSTERS_OWN = "one of the cluster's own names"


def address_type(address: str) -> str:
    return "A" if ipaddress.ip_address(address).version == 4 else "AAAA"


class Wish(NamedTuple):
    name: str
    type: str
    value: str  # may be empty in a removal, which then takes every value
    present: bool = True

    @property
    def host(self) -> str:
        """Whose record it is. A host's records succeed or are refused together."""
        return self.value if self.type == "PTR" and self.value else self.name

    def __str__(self) -> str:
        return f"{self.name} {self.type} {self.value}".strip()


class Held(Protocol):
    """A record that the server has."""

    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def value(self) -> str: ...
    @property
    def place(self) -> str: ...
    @property
    def obstacle(self) -> str | None:
        """Why it cannot be removed on its own."""


H = TypeVar("H", bound=Held)


class Directory(Protocol[H]):
    def owner_of(self, wish: Wish) -> str:
        """The name that carries the record, which differs under RFC 2317. Raises if it is not this server's."""

    def records_at(self, name: str) -> list[H]: ...

    def records_with_address(self, wish: Wish) -> list[H]: ...


@dataclass
class Plan(Generic[H]):
    add: list[Wish] = field(default_factory=list)
    remove: list[H] = field(default_factory=list)
    # What the server must answer afterwards.
    expected: list[Wish] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, list[dict[str, str]]]:
        changes: dict[str, Sequence[Wish | H]] = {"added": self.add, "removed": self.remove}
        return {
            key: [{"name": record.name, "type": record.type, "value": record.value} for record in records]
            for key, records in changes.items()
        }


def _contradictions(wishes: Sequence[Wish]) -> dict[str, str]:
    claims: dict[tuple[str, str], list[Wish]] = defaultdict(list)
    removals = {wish for wish in wishes if not wish.present}
    refused = {}
    for wish in wishes:
        if wish.present:
            claims[wish.name, wish.type].append(wish)
            if wish.type in ADDRESS_TYPES:
                claims[wish.value, "address"].append(wish)
            if {wish._replace(present=False), wish._replace(value="", present=False)} & removals:
                refused[wish.host] = f"{wish} is asked to be both present and absent."
    for rivals in claims.values():
        if len(rivals) > 1:
            refused.update({wish.host: f"the request has both {rivals[0]} and {rivals[1]}." for wish in rivals})
    return refused


def _described(record: Held) -> str:
    return f"{record.name} {record.type} {record.value} ({record.place})"


def _listed(records: Iterable[Held]) -> str:
    return ", ".join(map(_described, records))


def _host_of(record: Held) -> str:
    return record.value if record.type == "PTR" else record.name


class _NeedsReplace(GpuFleetError):
    """A conflict that `replace` may settle."""


class _HostPlanner(Generic[H]):
    """Plans one host's records on top of the removals that are settled."""

    def __init__(self, directory: Directory[H], replace: bool, gone: set[H]) -> None:
        self.directory, self.replace, self.gone = directory, replace, gone
        self.plan: Plan[H] = Plan()

    def take_all(self, wishes: Iterable[Wish]) -> Plan[H]:
        for wish in wishes:
            self._take(wish)
        return self.plan

    def _take(self, asked: Wish) -> None:
        wish = asked._replace(name=self.directory.owner_of(asked))
        records = self._remaining(self.directory.records_at(wish.name))
        same_type = [record for record in records if record.type == wish.type]
        if wish.present:
            others = [record for record in same_type if record.value != wish.value]
            staying = {record: why for record in others if (why := self._why_it_stays(record, asked))}
            self._provide(wish, same_type, [record for record in records if record.type == "CNAME"], staying)
        else:
            self._withdraw(wish, same_type)

    def _remaining(self, records: Iterable[H]) -> list[H]:
        return [record for record in records if record not in self.gone and record not in self.plan.remove]

    def _why_it_stays(self, record: H, asked: Wish) -> str:
        """Empty for a record that is in the way of this wish and that `replace` may delete."""
        host = _host_of(record)
        if is_clusters_own(host) or (host != asked.host and parent(host).startswith("apps.")):
            return f"{host} is {CLUSTERS_OWN}"
        if record.type == "PTR" and host != asked.host.partition(".")[0]:
            with contextlib.suppress(GpuFleetError):  # its forward zone is not among those of this call
                forward = self._remaining(self.directory.records_at(host))
                if any(r.type in ADDRESS_TYPES and reverse_name(r.value) == asked.name for r in forward):
                    return f"{host} still has that address"
        return ""

    def _remove(self, record: H) -> None:
        if is_clusters_own(_host_of(record)):
            raise GpuFleetError(f"{_described(record)} is {CLUSTERS_OWN}, and is never deleted. Edit it by hand.")
        if record.obstacle:
            raise GpuFleetError(f"{_described(record)} cannot be changed alone: {record.obstacle}.")
        self.plan.remove.append(record)
        self.plan.expected.append(Wish(record.name, record.type, record.value, present=False))

    def _withdraw(self, wish: Wish, records: list[H]) -> None:
        if wish.value:
            self.plan.expected.append(wish)
        for record in records:
            if wish.value in ("", record.value):
                self._remove(record)
            else:
                self.plan.warnings.append(f"{_described(record)} stays, since its value is not {wish.value}.")

    def _provide(self, wish: Wish, records: list[H], aliases: list[H], staying: dict[H, str]) -> None:
        self.plan.expected.append(wish)
        others = [record for record in records if record.value != wish.value]
        is_new = len(others) == len(records)
        if aliases:
            raise GpuFleetError(f"the name is taken by the alias {_described(aliases[0])}. Choose another name.")
        if is_new and others:
            taken = f"the {'address' if wish.type == 'PTR' else 'name'} is taken by {_listed(others)}."
            if staying:
                why = "; ".join(dict.fromkeys(staying.values()))
                raise GpuFleetError(f"{taken} Choose another: {why}, which replace never deletes.")
            if not self.replace:
                raise _NeedsReplace(taken)
        if is_new and wish.type in ADDRESS_TYPES:
            holders = self._remaining(self.directory.records_with_address(wish))
            if holders:
                raise GpuFleetError(
                    f"the address is taken by {_listed(holders)}. Choose another, or remove that first."
                )
        for record in others:
            if self.replace and record not in staying:
                self._remove(record)
                self._remove_pointer_to(record)
            else:
                fate = f"It stays, since {staying[record]}." if record in staying else "replace would delete it."
                self.plan.warnings.append(
                    f"Beside {wish} there is {_described(record)}; clients may get either. {fate}"
                )
        if is_new:
            self.plan.add.append(wish)

    def _remove_pointer_to(self, record: H) -> None:
        if record.type not in ADDRESS_TYPES:
            return
        try:
            owner = self.directory.owner_of(Wish(reverse_name(record.value), "PTR", record.name, present=False))
        except GpuFleetError:
            return  # the old address's reverse zone is not among those of this call
        for pointer in self._remaining(self.directory.records_at(owner)):
            if (pointer.type, pointer.value) == ("PTR", record.name):
                self._remove(pointer)


def _plan_host(wishes: Sequence[Wish], directory: Directory[H], replace: bool, gone: set[H]) -> Plan[H]:
    """A refusal advises `replace` only after trying it, so it lists exactly what that would delete."""
    try:
        return _HostPlanner(directory, replace, gone).take_all(wishes)
    except _NeedsReplace as conflict:
        try:
            doomed = _HostPlanner(directory, True, gone).take_all(wishes).remove
        except GpuFleetError as error:
            raise GpuFleetError(f"{conflict} replace would not help: {error}") from None
        raise GpuFleetError(f"{conflict} Choose another, or set replace, which deletes {_listed(doomed)}.") from None


def make_plan(wishes: Sequence[Wish], directory: Directory[H], replace: bool) -> Plan[H]:
    """Removals come first, so one call can hand an address from one host to another."""
    plan: Plan[H] = Plan(refused=_contradictions(wishes))
    by_host = defaultdict(list)
    for wish in sorted(wishes, key=lambda wish: (wish.present, wish.type == "PTR")):
        by_host[wish.host].append(wish)
    gone: set[H] = set()
    for host, its_wishes in by_host.items():
        if host in plan.refused:
            continue
        try:
            own = _plan_host(its_wishes, directory, replace, gone)
        except GpuFleetError as error:
            plan.refused[host] = str(error)
            continue
        gone.update(own.remove)
        plan.add += own.add
        plan.remove += own.remove
        plan.expected += own.expected
        plan.warnings += own.warnings
    plan.expected = list(dict.fromkeys(plan.expected))
    return plan
