"""Decides which reservations to add, change and remove, and which wishes to refuse. The same for every server."""

from __future__ import annotations

import ipaddress
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...errors import GpuFleetError
from ..dns.names import is_clusters_own
from .model import Holdings, Reservation, Wish


@dataclass
class Plan:
    add: list[Wish] = field(default_factory=list)
    change: list[tuple[Reservation, Wish]] = field(default_factory=list)
    remove: list[tuple[Reservation, Wish]] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, list[str]]:
        return {
            "added": [wish.name for wish in self.add],
            "replaced": [wish.name for _, wish in self.change],
            "removed": list(dict.fromkeys(wish.name for _, wish in self.remove)),
        }


def _contradictions(wishes: Sequence[Wish]) -> dict[str, str]:
    claims = defaultdict(list)
    for wish in wishes:
        claims[f"the name {wish.name}"].append(wish)
        if wish.present:
            claims[f"the MAC {wish.mac}"].append(wish)
            claims[f"the address {wish.ip}"].append(wish)
    return {
        wish.name: f"the request has {claim} twice, for {rivals[0].name} and {rivals[1].name}."
        for claim, rivals in claims.items()
        if len(rivals) > 1
        for wish in rivals
    }


def _check_address(wish: Wish, holdings: Holdings) -> list[str]:
    """Raises if the server could not give the address out; returns what merely deserves a warning."""
    if not holdings.subnets:
        return [f"The configuration declares no subnet, so {wish.ip} was not checked against one."]
    subnet, address = holdings.subnet_of(wish.ip), ipaddress.IPv4Address(wish.ip)
    if not subnet:
        networks = ", ".join(f"{subnet.network} ({subnet.locate()})" for subnet in holdings.subnets[:8])
        raise GpuFleetError(f"{wish.ip} is outside every subnet that the server has: {networks}.")
    network = subnet.network
    where = f"the subnet {network} ({subnet.locate()})"
    if subnet.obstacle:
        raise GpuFleetError(f"{where} {subnet.obstacle}.")
    if subnet.name_suffix and not wish.offered_name.endswith(f".{subnet.name_suffix}"):
        raise GpuFleetError(
            f"{where} adds {subnet.name_suffix} to every host name (ddns-qualifying-suffix), "
            f"so the client would not be called {wish.offered_name}."
        )
    if network.prefixlen < 31 and address in (network.network_address, network.broadcast_address):
        raise GpuFleetError(f"{wish.ip} is the network or broadcast address of {where}.")
    if wish.ip in subnet.routers + subnet.dns_servers:
        raise GpuFleetError(
            f"{wish.ip} is taken by the {'router' if wish.ip in subnet.routers else 'DNS server'} of {where}."
        )
    for pool in subnet.pools:
        if pool.first <= address <= pool.last:
            inside = f"{wish.ip} is inside the dynamic range {pool.first} - {pool.last} of {where}"
            if pool.is_unsafe:
                raise GpuFleetError(f"{inside}, so another client may be given it. Choose an address outside.")
            return [f"{inside}. Make sure that no other client holds a lease on it."]
    return []


class _Planner:
    def __init__(self, holdings: Holdings, replace: bool, doubts: Mapping[str, str]) -> None:
        self.holdings, self.replace, self.doubts = holdings, replace, doubts
        self.plan = Plan()
        self._gone: set[Reservation] = set()

    def take(self, wish: Wish) -> None:
        related = [entry for entry in self.holdings.related_to(wish) if entry not in self._gone]
        own = [
            entry
            for entry in related
            if entry.is_named(wish) or (wish.mac in entry.macs and entry.is_labelled_for(wish))
        ]
        if wish.present:
            holders = [e for e in related if e not in own and (wish.mac in e.macs or wish.ip in e.addresses)]
            self._provide(wish, own, holders)
        else:
            self._withdraw(wish, own)

    def _require_changeable(self, entries: list[Reservation], wish: Wish, effect: str) -> None:
        for entry in entries:
            taken = f"the {'name' if entry.is_named(wish) else 'MAC'} is taken by {entry}"
            if any(map(is_clusters_own, entry.names)):
                raise GpuFleetError(f"{taken}. That is one of the cluster's own names, so edit it by hand.")
            if entry.obstacle:
                raise GpuFleetError(f"{taken}, which cannot be changed: {entry.obstacle}.")
        differing = [
            f"{entry}, which lacks {' and '.join(differences)}"
            for entry in entries
            if (differences := entry.differences(wish))
        ]
        if differing and not self.replace:
            what = "name" if entries[0].is_named(wish) else "MAC"
            raise GpuFleetError(f"the {what} is taken by {', and by '.join(differing)}. Set replace to {effect}.")

    def _require_no_doubt(self, wish: Wish) -> None:
        if wish.name in self.doubts:
            raise GpuFleetError(self.doubts[wish.name])

    def _withdraw(self, wish: Wish, own: list[Reservation]) -> None:
        doomed = [entry for entry in own if not entry.differences(wish)] or own
        self._require_changeable(doomed, wish, "remove all of these" if doomed[1:] else "remove that entry")
        self._gone.update(doomed)
        self.plan.remove += [(entry, wish) for entry in doomed]

    def _provide(self, wish: Wish, own: list[Reservation], holders: list[Reservation]) -> None:
        if equal := [entry for entry in own if not entry.differences(wish)]:
            if all(entry.futility for entry in equal):
                raise GpuFleetError(f"{equal[0]} has no effect: {equal[0].futility}.")
            self._require_no_doubt(wish)
            if not any(entry.addresses for entry in equal):
                self.plan.warnings.append(f"{equal[0]} takes its address from DNS, which must say {wish.ip}.")
            self.plan.warnings += [f"{wish.name} shares its MAC or address with {entry}." for entry in holders]
            return
        if holders:
            what = f"MAC {wish.mac}" if wish.mac in holders[0].macs else f"address {wish.ip}"
            raise GpuFleetError(f"the {what} is taken by {holders[0]}. Choose another, or remove that entry first.")
        if len(own) > 1:
            raise GpuFleetError(f"the name is taken by both {own[0]} and {own[1]}. Remove one of them first.")
        subnet = self.holdings.subnet_of(wish.ip)
        moves = any(self.holdings.subnet_of(ip) is not subnet for entry in own for ip in entry.addresses)
        effect = "delete that entry, with all its options, and write a new one" if moves else "change that entry"
        self._require_changeable(own, wish, effect)
        warnings = _check_address(wish, self.holdings)
        self._require_no_doubt(wish)
        self.plan.warnings += warnings
        if not own:
            self.plan.add.append(wish)
        elif not moves:
            self.plan.change.append((own[0], wish))
        else:
            self.plan.remove.append((own[0], wish))
            self.plan.add.append(wish)


def make_plan(wishes: Sequence[Wish], holdings: Holdings, replace: bool, doubts: Mapping[str, str]) -> Plan:
    """Removals come first, so one call can hand an address from one host to another.

    `doubts` are further reasons to refuse a host, used where the configuration gives no better one.
    """
    planner = _Planner(holdings, replace, doubts)
    plan = planner.plan
    plan.refused = _contradictions(wishes)
    for wish in sorted(wishes, key=lambda wish: wish.present):
        if wish.name not in plan.refused:
            try:
                planner.take(wish)
            except GpuFleetError as error:
                plan.refused[wish.name] = str(error)
    plan.add.sort(key=lambda wish: ipaddress.IPv4Address(wish.ip))
    if plan.add or plan.change or plan.remove:
        plan.warnings += holdings.cautions
    return plan
