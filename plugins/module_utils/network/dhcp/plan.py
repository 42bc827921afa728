"""Decides which reservations to add, change and remove, and which to refuse. The same for every server."""

from __future__ import annotations

import ipaddress
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Callable

from ...errors import GpuFleetError
from ..dns.names import is_clusters_own
from .advice import Adviser
from .model import HostSpec, Reservation, ServerState


@dataclass
class Plan:
    add: list[HostSpec] = field(default_factory=list)
    change: list[tuple[Reservation, HostSpec]] = field(default_factory=list)
    remove: list[tuple[Reservation, HostSpec]] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, list[str]]:
        return {
            "added": [spec.name for spec in self.add],
            "replaced": [spec.name for _, spec in self.change],
            "removed": list(dict.fromkeys(spec.name for _, spec in self.remove)),
        }


def _contradictions(specs: Sequence[HostSpec]) -> dict[str, str]:
    claims = defaultdict(list)
    for spec in specs:
        claims[f"the name {spec.name}"].append(spec)
        if spec.present:
            claims[f"the MAC {spec.mac}"].append(spec)
            claims[f"the address {spec.ip}"].append(spec)
    return {
        spec.name: f"the request has {claim} twice, for {conflicting[0].name} and {conflicting[1].name}."
        for claim, conflicting in claims.items()
        if len(conflicting) > 1
        for spec in conflicting
    }


def _check_address(spec: HostSpec, existing: ServerState, adviser: Adviser) -> list[str]:
    """Raises if the server could not give the address out; returns what merely deserves a warning."""
    if not existing.subnets and not existing.reservations:
        raise GpuFleetError(
            "the configuration has no subnet and no host, so the server would hand out nothing. Name the main file of "
            "the server that serves this network, or declare the subnet there first."
        )
    if not existing.subnets:
        return [f"The configuration declares no subnet, so {spec.ip} was not checked against one."]
    subnet, address = existing.subnet_of(spec.ip), ipaddress.IPv4Address(spec.ip)
    if not subnet:
        networks = ", ".join(f"{subnet.network} ({subnet.locate()})" for subnet in existing.subnets[:8])
        raise GpuFleetError(f"{spec.ip} is outside every subnet that the server has: {networks}.")
    network = subnet.network
    where = f"the subnet {network} ({subnet.locate()})"
    if subnet.obstacle:
        raise GpuFleetError(f"{where} {subnet.obstacle}.")
    if subnet.name_suffix and not spec.offered_name.endswith(f".{subnet.name_suffix}"):
        raise GpuFleetError(
            f"{where} adds {subnet.name_suffix} to every host name (ddns-qualifying-suffix), "
            f"so the client would not be called {spec.offered_name}."
        )
    if network.prefixlen < 31 and address in (network.network_address, network.broadcast_address):
        raise GpuFleetError(
            f"{spec.ip} is the network or broadcast address of {where}. {adviser.other_addresses(spec.ip)}"
        )
    if spec.ip in subnet.routers + subnet.dns_servers:
        holder = "router" if spec.ip in subnet.routers else "DNS server"
        raise GpuFleetError(f"{spec.ip} is taken by the {holder} of {where}. {adviser.other_addresses(spec.ip)}")
    for pool in sorted(subnet.pools, key=lambda pool: not pool.is_unsafe):
        if pool.has(spec.ip):
            inside = f"{spec.ip} is inside the dynamic range {pool.first} - {pool.last} of {where}"
            if pool.is_unsafe:
                ways_on = f"{adviser.other_addresses(spec.ip)} {adviser.smaller_range(pool)}"
                raise GpuFleetError(f"{inside}, so another client may be given it. {ways_on}")
            return [f"{inside}. Make sure that no other client holds a lease on it."]
    return []


class _Planner:
    def __init__(self, existing: ServerState, replace: bool, objections: Mapping[str, str], adviser: Adviser) -> None:
        self.existing, self.replace, self.objections, self.adviser = existing, replace, objections, adviser
        self.plan = Plan()
        self._gone: set[Reservation] = set()

    def take(self, spec: HostSpec) -> None:
        related = [entry for entry in self.existing.related_to(spec) if entry not in self._gone]
        own = [
            entry
            for entry in related
            if entry.is_named(spec) or (spec.mac in entry.macs and entry.is_labelled_for(spec))
        ]
        if spec.present:
            holders = [e for e in related if e not in own and (spec.mac in e.macs or spec.ip in e.held_addresses)]
            self._ensure_present(spec, own, holders)
        else:
            self._ensure_absent(spec, own)

    def _require_changeable(self, entries: list[Reservation], spec: HostSpec, effect: str) -> None:
        for entry in entries:
            taken = f"the {'name' if entry.is_named(spec) else 'MAC'} is taken by {entry}"
            if any(map(is_clusters_own, entry.names)):
                raise GpuFleetError(f"{taken}. That is one of the cluster's own names, so edit it by hand.")
            if entry.obstacle:
                raise GpuFleetError(f"{taken}, which cannot be changed: {entry.obstacle}.")
        differing = [
            f"{entry}, which lacks {' and '.join(differences)}"
            for entry in entries
            if (differences := entry.differences(spec))
        ]
        if differing and not self.replace:
            what = "name" if entries[0].is_named(spec) else "MAC"
            raise GpuFleetError(f"the {what} is taken by {', and by '.join(differing)}. Set replace to {effect}.")

    def _require_no_objection(self, spec: HostSpec) -> None:
        if spec.name in self.objections:
            raise GpuFleetError(self.objections[spec.name])

    def _ensure_absent(self, spec: HostSpec, own: list[Reservation]) -> None:
        to_remove = [entry for entry in own if not entry.differences(spec)] or own
        self._require_changeable(to_remove, spec, "remove all of these" if to_remove[1:] else "remove that entry")
        self._gone.update(to_remove)
        self.plan.remove += [(entry, spec) for entry in to_remove]

    def _ensure_present(self, spec: HostSpec, own: list[Reservation], holders: list[Reservation]) -> None:
        if equal := [entry for entry in own if not entry.differences(spec)]:
            if all(entry.futility for entry in equal):
                raise GpuFleetError(f"{equal[0]} has no effect: {equal[0].futility}.")
            self._require_no_objection(spec)
            if not any(entry.addresses for entry in equal):
                self.plan.warnings.append(f"{equal[0]} takes its address from DNS, which must say {spec.ip}.")
            self.plan.warnings += [f"{spec.name} shares its MAC or address with {entry}." for entry in holders]
            return
        if holders:
            is_mac = spec.mac in holders[0].macs
            what = f"MAC {spec.mac}" if is_mac else f"address {spec.ip}"
            others = "" if is_mac else f" {self.adviser.other_addresses(spec.ip)}"
            raise GpuFleetError(
                f"the {what} is taken by {holders[0]}. Choose another, or remove that entry first.{others}".rstrip()
            )
        if len(own) > 1:
            raise GpuFleetError(f"the name is taken by both {own[0]} and {own[1]}. Remove one of them first.")
        subnet = self.existing.subnet_of(spec.ip)
        moves = any(self.existing.subnet_of(ip) is not subnet for entry in own for ip in entry.addresses)
        if subnet and any(pool.has(spec.ip) for pool in subnet.pools):
            moves = moves or any(entry.is_global for entry in own)
        effect = "delete that entry, with all its options, and write a new one" if moves else "change that entry"
        self._require_changeable(own, spec, effect)
        warnings = _check_address(spec, self.existing, self.adviser)
        self._require_no_objection(spec)
        self.plan.warnings += warnings
        if not own:
            self.plan.add.append(spec)
        elif not moves:
            self.plan.change.append((own[0], spec))
        else:
            self.plan.remove.append((own[0], spec))
            self.plan.add.append(spec)


def make_plan(
    specs: Sequence[HostSpec],
    existing: ServerState,
    replace: bool,
    objections: Mapping[str, str],
    is_in_dns: Callable[[str], bool] = lambda _: False,
) -> Plan:
    """Removals come first, so one call can hand an address from one host to another.

    `objections` are further reasons to refuse a host, used where the configuration gives no better one.
    """
    planner = _Planner(existing, replace, objections, Adviser(existing, specs, is_in_dns))
    plan = planner.plan
    plan.refused = _contradictions(specs)
    for spec in sorted(specs, key=lambda spec: spec.present):
        if spec.name not in plan.refused:
            try:
                planner.take(spec)
            except GpuFleetError as error:
                plan.refused[spec.name] = str(error)
    plan.add.sort(key=lambda spec: ipaddress.IPv4Address(spec.ip))
    if plan.add or plan.change or plan.remove:
        plan.warnings += existing.cautions
    return plan
