"""Decides which records to add and remove, and which to refuse. The same for every provider."""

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


class RecordSpec(NamedTuple):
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


class ExistingRecord(Protocol):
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


R = TypeVar("R", bound=ExistingRecord)


class RecordSource(Protocol[R]):
    def owner_of(self, spec: RecordSpec) -> str:
        """The name that carries the record, which differs under RFC 2317. Raises if it is not this server's."""

    def records_at(self, name: str) -> list[R]: ...

    def records_with_address(self, spec: RecordSpec) -> list[R]: ...


@dataclass
class Plan(Generic[R]):
    add: list[RecordSpec] = field(default_factory=list)
    remove: list[R] = field(default_factory=list)
    # What the server must answer afterwards.
    expected: list[RecordSpec] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, list[dict[str, str]]]:
        changes: dict[str, Sequence[RecordSpec | R]] = {"added": self.add, "removed": self.remove}
        return {
            key: [{"name": record.name, "type": record.type, "value": record.value} for record in records]
            for key, records in changes.items()
        }


def _contradictions(specs: Sequence[RecordSpec]) -> dict[str, str]:
    claims: dict[tuple[str, str], list[RecordSpec]] = defaultdict(list)
    removals = {spec for spec in specs if not spec.present}
    refused = {}
    for spec in specs:
        if spec.present:
            claims[spec.name, spec.type].append(spec)
            if spec.type in ADDRESS_TYPES:
                claims[spec.value, "address"].append(spec)
            if {spec._replace(present=False), spec._replace(value="", present=False)} & removals:
                refused[spec.host] = f"{spec} is asked to be both present and absent."
    for conflicting in claims.values():
        if len(conflicting) > 1:
            refused.update(
                {spec.host: f"the request has both {conflicting[0]} and {conflicting[1]}." for spec in conflicting}
            )
    return refused


def _described(record: ExistingRecord) -> str:
    return f"{record.name} {record.type} {record.value} ({record.place})"


def _listed(records: Iterable[ExistingRecord]) -> str:
    return ", ".join(map(_described, records))


def _host_of(record: ExistingRecord) -> str:
    return record.value if record.type == "PTR" else record.name


class _NeedsReplace(GpuFleetError):
    """A conflict that `replace` may settle."""


class _HostPlanner(Generic[R]):
    """Plans one host's records, given the removals that are already planned."""

    def __init__(self, source: RecordSource[R], replace: bool, gone: set[R]) -> None:
        self.source, self.replace, self.gone = source, replace, gone
        self.plan: Plan[R] = Plan()

    def take_all(self, specs: Iterable[RecordSpec]) -> Plan[R]:
        for spec in specs:
            self._take(spec)
        return self.plan

    def _take(self, asked: RecordSpec) -> None:
        spec = asked._replace(name=self.source.owner_of(asked))
        records = self._remaining(self.source.records_at(spec.name))
        same_type = [record for record in records if record.type == spec.type]
        if spec.present:
            others = [record for record in same_type if record.value != spec.value]
            staying = {record: why for record in others if (why := self._reason_to_keep(record, asked))}
            self._ensure_present(spec, same_type, [record for record in records if record.type == "CNAME"], staying)
        else:
            self._ensure_absent(spec, same_type)

    def _remaining(self, records: Iterable[R]) -> list[R]:
        return [record for record in records if record not in self.gone and record not in self.plan.remove]

    def _reason_to_keep(self, record: R, asked: RecordSpec) -> str:
        """Empty for a record that is in the way of this one and that `replace` may delete."""
        host = _host_of(record)
        if is_clusters_own(host) or (host != asked.host and parent(host).startswith("apps.")):
            return f"{host} is {CLUSTERS_OWN}"
        if record.type == "PTR" and host != asked.host.partition(".")[0]:
            with contextlib.suppress(GpuFleetError):  # its forward zone is not among those of this call
                forward = self._remaining(self.source.records_at(host))
                if any(r.type in ADDRESS_TYPES and reverse_name(r.value) == asked.name for r in forward):
                    return f"{host} still has that address"
        return ""

    def _remove(self, record: R) -> None:
        if is_clusters_own(_host_of(record)):
            raise GpuFleetError(f"{_described(record)} is {CLUSTERS_OWN}, and is never deleted. Edit it by hand.")
        if record.obstacle:
            raise GpuFleetError(f"{_described(record)} cannot be changed alone: {record.obstacle}.")
        self.plan.remove.append(record)
        self.plan.expected.append(RecordSpec(record.name, record.type, record.value, present=False))

    def _ensure_absent(self, spec: RecordSpec, records: list[R]) -> None:
        if spec.value:
            self.plan.expected.append(spec)
        for record in records:
            if spec.value in ("", record.value):
                self._remove(record)
            else:
                self.plan.warnings.append(f"{_described(record)} stays, since its value is not {spec.value}.")

    def _ensure_present(self, spec: RecordSpec, records: list[R], aliases: list[R], staying: dict[R, str]) -> None:
        self.plan.expected.append(spec)
        others = [record for record in records if record.value != spec.value]
        is_new = len(others) == len(records)
        if aliases:
            raise GpuFleetError(f"the name is taken by the alias {_described(aliases[0])}. Choose another name.")
        if is_new and others:
            taken = f"the {'address' if spec.type == 'PTR' else 'name'} is taken by {_listed(others)}."
            if staying:
                why = "; ".join(dict.fromkeys(staying.values()))
                raise GpuFleetError(f"{taken} Choose another: {why}, which replace never deletes.")
            if not self.replace:
                raise _NeedsReplace(taken)
        if is_new and spec.type in ADDRESS_TYPES:
            holders = self._remaining(self.source.records_with_address(spec))
            if holders:
                raise GpuFleetError(
                    f"the address is taken by {_listed(holders)}. Choose another, or remove that first."
                )
        already_planned = len(self.plan.remove)
        for record in others:
            if self.replace and record not in staying:
                self._remove(record)
                self._remove_pointer_to(record)
            else:
                fate = f"It stays, since {staying[record]}." if record in staying else "replace would delete it."
                self.plan.warnings.append(
                    f"Beside {spec} there is {_described(record)}; clients may get either. {fate}"
                )
        if replaced := self.plan.remove[already_planned:]:
            self.plan.warnings.append(f"For {spec}, replace deletes {_listed(replaced)}.")
        if is_new:
            self.plan.add.append(spec)

    def _remove_pointer_to(self, record: R) -> None:
        if record.type not in ADDRESS_TYPES:
            return
        try:
            owner = self.source.owner_of(RecordSpec(reverse_name(record.value), "PTR", record.name, present=False))
        except GpuFleetError:
            return  # the old address's reverse zone is not among those of this call
        for pointer in self._remaining(self.source.records_at(owner)):
            if (pointer.type, pointer.value) == ("PTR", record.name):
                self._remove(pointer)


def _plan_host(specs: Sequence[RecordSpec], source: RecordSource[R], replace: bool, gone: set[R]) -> Plan[R]:
    """A refusal advises `replace` only after trying it, so it lists exactly what that would delete."""
    try:
        return _HostPlanner(source, replace, gone).take_all(specs)
    except _NeedsReplace as conflict:
        try:
            to_remove = _HostPlanner(source, True, gone).take_all(specs).remove
        except GpuFleetError as error:
            raise GpuFleetError(f"{conflict} replace would not help: {error}") from None
        raise GpuFleetError(f"{conflict} Choose another, or set replace, which deletes {_listed(to_remove)}.") from None


def make_plan(specs: Sequence[RecordSpec], source: RecordSource[R], replace: bool) -> Plan[R]:
    """Removals come first, so one call can hand an address from one host to another."""
    plan: Plan[R] = Plan(refused=_contradictions(specs))
    by_host = defaultdict(list)
    for spec in sorted(specs, key=lambda spec: (spec.present, spec.type == "PTR")):
        by_host[spec.host].append(spec)
    gone: set[R] = set()
    for host, its_specs in by_host.items():
        if host in plan.refused:
            continue
        try:
            own = _plan_host(its_specs, source, replace, gone)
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
