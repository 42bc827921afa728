"""Decides which reservations to add, change and remove, and which wishes to refuse. The same for every server."""

from __future__ import annotations

import ipaddress
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Callable, NamedTuple

from ...addresses import host_address, host_name, mac_address
from ...errors import GpuFleetError
from ..options import given, is_present

HOSTS_ARGUMENT: dict[str, Any] = {
    "type": "list",
    "elements": "dict",
    "required": True,
    "options": {
        "name": {"type": "str", "required": True},
        "mac": {"type": "raw"},
        "ip": {"type": "str"},
        "host_name": {"type": "str"},
        "state": {"type": "str", "default": "present"},
    },
}


class Wish(NamedTuple):
    name: str
    mac: str  # this and the address may be empty in a removal
    ip: str
    host_name: str = ""  # what the client must end up being called; empty if either form of its name will do
    present: bool = True

    @property
    def short_name(self) -> str:
        return self.name.partition(".")[0]

    @property
    def needs_fqdn(self) -> bool:
        return "." in self.host_name

    @property
    def offered_name(self) -> str:
        return self.host_name or self.name


@dataclass(eq=False)
class Reservation:
    """A host entry that the server has."""

    names: list[str]  # the most telling first
    macs: list[str]
    addresses: list[str]
    host_name: str | None  # what the client is told
    locate: Callable[[], str]
    obstacle: str | None = None  # why it cannot be changed
    futility: str | None = None  # why the server does not hand it out
    address_names: Sequence[str] = ()  # dhcpd takes a name for an address

    def __str__(self) -> str:
        facts = ", ".join([*self.macs, *self.addresses])
        return f"{self.names[0] if self.names else 'an entry without a name'} ({facts}; {self.locate()})"

    def is_named(self, wish: Wish) -> bool:
        """A short name counts unless the entry says that it is in another domain."""
        qualified = [name for name in self.names if name.startswith(f"{wish.short_name}.")]
        if qualified and "." in wish.name:
            return any(f"{wish.name}.".startswith(f"{name}.") for name in qualified)
        return bool(qualified) or wish.short_name in self.names

    def is_labelled_for(self, wish: Wish) -> bool:
        """For entries that tell the client no name: none at all, or a label such as ocp4-gpu1 for gpu-1."""
        pattern = r"(?<![a-z0-9])" + "[._-]?".join(re.findall("[a-z]+|[0-9]+", wish.short_name)) + r"(?![a-z0-9])"
        return not self.host_name and (not self.names or any(re.search(pattern, name) for name in self.names))

    def has_host_name(self, wish: Wish) -> bool:
        """A client that is told no name takes that of its PTR."""
        return (self.host_name or wish.name) in ([wish.host_name] if wish.host_name else [wish.name, wish.short_name])

    def differences(self, wish: Wish) -> list[str]:
        resolves = not self.addresses and wish.name in self.address_names
        found = [f"the MAC {wish.mac}"] if wish.mac and wish.mac not in self.macs else []
        found += [f"the address {wish.ip}"] if wish.ip and wish.ip not in self.addresses and not resolves else []
        if wish.present and not self.has_host_name(wish):
            found.append(f"the host name {wish.offered_name} (the client would be {self.host_name or wish.name})")
        return found


class Pool(NamedTuple):
    first: ipaddress.IPv4Address
    last: ipaddress.IPv4Address
    # Whether the server may lease a reserved address in it to someone else.
    is_unsafe: bool


@dataclass(eq=False)
class Subnet:
    network: ipaddress.IPv4Network
    locate: Callable[[], str]
    pools: list[Pool] = field(default_factory=list)
    routers: list[str] = field(default_factory=list)
    dns_servers: list[str] = field(default_factory=list)
    obstacle: str | None = None  # why it can take no reservation
    name_suffix: str = ""  # what the server adds to every host name


@dataclass
class Holdings:
    """What a server's configuration says."""

    reservations: list[Reservation] = field(default_factory=list)
    subnets: list[Subnet] = field(default_factory=list)
    # To be said when something changes.
    cautions: list[str] = field(default_factory=list)

    def subnet_of(self, ip: str) -> Subnet | None:
        address = ipaddress.IPv4Address(ip)
        return max((s for s in self.subnets if address in s.network), key=lambda s: s.network.prefixlen, default=None)

    @cached_property
    def _index(self) -> dict[str, list[Reservation]]:
        index = defaultdict(list)
        for entry in self.reservations:
            for key in {*entry.macs, *entry.addresses, *(name.partition(".")[0] for name in entry.names)}:
                index[key].append(entry)
        return index

    def related_to(self, wish: Wish) -> list[Reservation]:
        keys = (wish.short_name, wish.mac, wish.ip)
        return list(dict.fromkeys(entry for key in keys if key for entry in self._index.get(key, ())))

    def peers_of(self, wish: Wish) -> list[Reservation]:
        """The entries of its subnet: first those with a like name, among them first the next lower address."""
        address, subnet = ipaddress.IPv4Address(wish.ip), self.subnet_of(wish.ip)
        network = subnet.network if subnet else ipaddress.IPv4Network("0.0.0.0/0")
        stem, domain = wish.short_name.rstrip("0123456789"), wish.name.partition(".")[2]
        ranked = []
        for entry in self.reservations:
            other = ipaddress.IPv4Address(entry.addresses[0]) if entry.addresses else None
            if other and other in network and not entry.obstacle:
                labels, _, domains = zip(*(name.partition(".") for name in entry.names or [""]))
                is_kin = stem in (label.rstrip("0123456789") for label in labels)
                ranked.append(
                    ((not is_kin, domain not in domains, other > address, abs(int(other) - int(address))), entry)
                )
        return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]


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


def known_mac(text: str) -> list[str]:
    """A server's spelling of a MAC, with octets padded; nothing for other text."""
    octets = re.split("[:-]", text.strip().lower())
    if len(octets) == 1 and len(octets[0].removeprefix("0x")) == 12:
        octets = re.findall("..", octets[0].removeprefix("0x"))
    is_mac = len(octets) == 6 and all(re.fullmatch("[0-9a-f]{1,2}", octet) for octet in octets)
    return [":".join(octet.zfill(2) for octet in octets)] if is_mac else []


def known_addresses(texts: Iterable[str]) -> list[str]:
    """The IPv4 addresses among them. dhcpd reads 010 as ten."""
    split = [text.strip().split(".") for text in texts if re.fullmatch(r"\s*[0-9]{1,3}(\.[0-9]{1,3}){3}\s*", text)]
    return [".".join(str(int(octet)) for octet in octets) for octets in split if max(map(int, octets)) < 256]


def known_names(texts: Iterable[str | None]) -> list[str]:
    return [text.strip().lower().removesuffix(".") for text in texts if text and text.strip()]


def _wish(host: Mapping[str, Any]) -> Wish:
    name, present = host_name(host["name"]), is_present(host.get("state"))
    if name.rpartition(".")[2].isdigit():
        raise GpuFleetError("a host name does not end in a number")
    for key in ("mac", "ip"):
        if present and not given(host.get(key)):
            raise GpuFleetError(f"it has no {key}")
    ip = host_address(host["ip"]) if given(host.get("ip")) else ""
    if ":" in ip:
        raise GpuFleetError(
            f"{ip} is an IPv6 address. DHCPv6 knows clients by DUID, not by MAC, and is not supported: "
            "reserve the address by other means and use the provider external"
        )
    offered = host_name(host["host_name"]) if given(host.get("host_name")) else ""
    if offered not in ("", name, name.partition(".")[0]):
        raise GpuFleetError(f"host_name {offered} is neither the name nor its first label, so the PTR would disagree")
    return Wish(name, mac_address(host["mac"]) if given(host.get("mac")) else "", ip, offered, present)


def read_wishes(hosts: Iterable[Mapping[str, Any]]) -> list[Wish]:
    wishes = []
    for number, host in enumerate(hosts, 1):
        try:
            wishes.append(_wish(host))
        except GpuFleetError as error:
            raise GpuFleetError(f"Host {number} ({str(host['name'])[:100]!r}): {error}.") from None
    return list(dict.fromkeys(wishes))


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
            self._provide(
                wish, own, [e for e in related if e not in own and (wish.mac in e.macs or wish.ip in e.addresses)]
            )
        else:
            self._withdraw(wish, own)

    def _require_changeable(self, entry: Reservation, wish: Wish, verb: str) -> None:
        if (differences := entry.differences(wish)) and not self.replace:
            raise GpuFleetError(
                f"the {'name' if entry.is_named(wish) else 'MAC'} is taken by {entry}, "
                f"which lacks {' and '.join(differences)}. Set replace to {verb} that entry."
            )
        if entry.obstacle:
            raise GpuFleetError(f"{entry} cannot be changed: {entry.obstacle}.")

    def _require_no_doubt(self, wish: Wish) -> None:
        if wish.name in self.doubts:
            raise GpuFleetError(self.doubts[wish.name])

    def _withdraw(self, wish: Wish, own: list[Reservation]) -> None:
        doomed = [entry for entry in own if not entry.differences(wish)] or own
        for entry in doomed:
            self._require_changeable(entry, wish, "remove")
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
        for entry in holders:
            what = f"MAC {wish.mac}" if wish.mac in entry.macs else f"address {wish.ip}"
            raise GpuFleetError(f"the {what} is taken by {entry}. Choose another, or remove that entry first.")
        if len(own) > 1:
            raise GpuFleetError(f"the name is taken by both {own[0]} and {own[1]}. Remove one of them first.")
        for entry in own:
            self._require_changeable(entry, wish, "change")
        warnings = _check_address(wish, self.holdings)
        self._require_no_doubt(wish)
        self.plan.warnings += warnings
        if not own:
            self.plan.add.append(wish)
        elif all(self.holdings.subnet_of(ip) is self.holdings.subnet_of(wish.ip) for ip in own[0].addresses):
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
