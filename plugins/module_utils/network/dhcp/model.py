"""Requested and existing reservations, in the same terms for every server."""

from __future__ import annotations

import ipaddress
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Callable, NamedTuple


class HostSpec(NamedTuple):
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

    names: list[str]  # the most specific first
    macs: list[str]
    addresses: list[str]
    host_name: str | None  # the name that the server sends
    locate: Callable[[], str]
    obstacle: str | None = None  # why it cannot be changed
    futility: str | None = None  # why the server does not hand it out
    address_names: Sequence[str] = ()  # dhcpd accepts a host name in place of an address
    resolved: Sequence[str] = ()  # the addresses of those names
    is_global: bool = False  # Kea would lease its address to another client, were it in a pool

    @property
    def held_addresses(self) -> list[str]:
        return [*self.addresses, *self.resolved]

    def __str__(self) -> str:
        by_name = [f"{' or '.join(self.resolved)} through {', '.join(self.address_names)}"] if self.resolved else []
        facts = ", ".join([*self.macs, *self.addresses, *by_name])
        return f"{self.names[0] if self.names else 'an entry without a name'} ({facts}; {self.locate()})"

    def is_named(self, spec: HostSpec) -> bool:
        """A short name counts unless the entry says that it is in another domain."""
        qualified = [name for name in self.names if name.startswith(f"{spec.short_name}.")]
        if qualified and "." in spec.name:
            return any(f"{spec.name}.".startswith(f"{name}.") for name in qualified)
        return bool(qualified) or spec.short_name in self.names

    def is_labelled_for(self, spec: HostSpec) -> bool:
        """For entries that tell the client no name: none at all, or a label such as ocp4-gpu1 for gpu-1."""
        pattern = r"(?<![a-z0-9])" + "[._-]?".join(re.findall("[a-z]+|[0-9]+", spec.short_name)) + r"(?![a-z0-9])"
        return not self.host_name and (not self.names or any(re.search(pattern, name) for name in self.names))

    def has_host_name(self, spec: HostSpec) -> bool:
        """A client that is told no name takes that of its PTR."""
        return (self.host_name or spec.name) in ([spec.host_name] if spec.host_name else [spec.name, spec.short_name])

    def differences(self, spec: HostSpec) -> list[str]:
        resolves = not self.addresses and spec.name in self.address_names
        found = [f"the MAC {spec.mac}"] if spec.mac and spec.mac not in self.macs else []
        found += [f"the address {spec.ip}"] if spec.ip and spec.ip not in self.addresses and not resolves else []
        if spec.present and not self.has_host_name(spec):
            found.append(f"the host name {spec.offered_name} (the client would be {self.host_name or spec.name})")
        return found


class Pool(NamedTuple):
    first: ipaddress.IPv4Address
    last: ipaddress.IPv4Address
    # Whether the server may lease a reserved address in it to someone else.
    is_unsafe: bool
    locate: Callable[[], str] = str
    form: str = "{} - {}"  # how the file spells a range

    def has(self, ip: str) -> bool:
        return self.first <= ipaddress.IPv4Address(ip) <= self.last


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
class ServerState:
    """What a server's configuration says."""

    reservations: list[Reservation] = field(default_factory=list)
    subnets: list[Subnet] = field(default_factory=list)
    # Shown only when something changes.
    cautions: list[str] = field(default_factory=list)
    # All of the configuration's text, whose addresses are those of boot, time and other servers too.
    texts: Callable[[], Iterable[str]] = tuple

    def mentioned_addresses(self) -> set[str]:
        return {ip for text in self.texts() for ip in known_addresses(re.findall(r"[0-9]+(?:\.[0-9]+){3}", text))}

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

    def resolve(self, addresses_of: Mapping[str, Sequence[str]]) -> None:
        """Gives each entry whose address is a host name the addresses of that name."""
        for entry in self.reservations:
            entry.resolved = [ip for name in entry.address_names for ip in addresses_of[name]]
            for ip in entry.resolved:
                self._index[ip].append(entry)

    def related_to(self, spec: HostSpec) -> list[Reservation]:
        keys = (spec.short_name, spec.mac, spec.ip)
        return list(dict.fromkeys(entry for key in keys if key for entry in self._index.get(key, ())))

    def peers_of(self, spec: HostSpec) -> list[Reservation]:
        """The entries of its subnet, sorted by similar name and then by the next lower address."""
        address, subnet = ipaddress.IPv4Address(spec.ip), self.subnet_of(spec.ip)
        network = subnet.network if subnet else ipaddress.IPv4Network("0.0.0.0/0")
        stem, domain = spec.short_name.rstrip("0123456789"), spec.name.partition(".")[2]
        ranked = []
        for entry in self.reservations:
            other = ipaddress.IPv4Address(entry.addresses[0]) if entry.addresses else None
            if other and other in network and not entry.obstacle:
                labels, _, domains = zip(*(name.partition(".") for name in entry.names or [""]))
                is_similar = stem in (label.rstrip("0123456789") for label in labels)
                ranked.append(
                    ((not is_similar, domain not in domains, other > address, abs(int(other) - int(address))), entry)
                )
        return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]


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
