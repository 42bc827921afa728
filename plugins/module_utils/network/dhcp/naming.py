"""What DNS says about the hosts and addresses of a DHCP server."""

from __future__ import annotations

import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...errors import GpuFleetError
from ..dns.names import reverse_name
from ..dns.query import NameServer
from .model import HostSpec, ServerState

MAX_RESOLVING_SECONDS = 30


@dataclass
class DnsFindings:
    refused: dict[str, str] = field(default_factory=dict)
    missing_records: list[str] = field(default_factory=list)


class Resolvers:
    """The DNS servers that each subnet hands out. One that gives no answer is not asked again."""

    def __init__(self, existing: ServerState, may_ask: bool) -> None:
        self._existing, self._may_ask = existing, may_ask
        self.failures: dict[str, str] = {}

    def of(self, ip: str) -> list[str]:
        subnet = self._existing.subnet_of(ip) if self._may_ask else None
        return subnet.dns_servers if subnet else []

    def ask(self, resolver: str, name: str, kind: str) -> list[str] | None:
        if resolver not in self.failures:
            try:
                return NameServer(resolver).ask(name, kind).values(kind)
            except GpuFleetError as error:
                self.failures[resolver] = f"Whether DNS agrees with the reservations is unknown. {error}"
        return None

    def has_name_for(self, ip: str) -> bool:
        return any(self.ask(resolver, reverse_name(ip), "PTR") for resolver in self.of(ip))


def system_addresses(name: str) -> list[str]:
    """As dhcpd looks it up."""
    try:
        return socket.gethostbyname_ex(name)[2]
    except (OSError, ValueError, TypeError):
        return []


def resolve_address_names(specs: Sequence[HostSpec], existing: ServerState, resolvers: Resolvers) -> None:
    """Looks up the host names that stand for addresses, if a host needs an address that they may hold."""
    new = [s for s in specs if s.present and all(entry.differences(s) for entry in existing.related_to(s))]
    names = dict.fromkeys(name for entry in existing.reservations for name in entry.address_names) if new else {}
    servers = list(dict.fromkeys(resolver for spec in new for resolver in resolvers.of(spec.ip)))
    deadline, found = time.monotonic() + MAX_RESOLVING_SECONDS, {}
    for name in names:
        from_servers = (resolvers.ask(server, name, "A") for server in servers)
        own = system_addresses(name) if time.monotonic() < deadline else []
        found[name] = own or next(filter(None, from_servers), [])
    if found:
        existing.resolve(found)
    if unknown := [name for name, addresses in found.items() if not addresses]:
        listed = ", ".join(unknown[:5]) + (f" and {len(unknown) - 5} more" if unknown[5:] else "")
        existing.cautions.append(
            f"The fixed-address {listed} does not resolve on this host, so whether it is the same as a new address "
            f"is unknown. See `getent ahostsv4 {unknown[0]}`."
        )


def ask_resolvers(specs: Sequence[HostSpec], resolvers: Resolvers, replace: bool) -> DnsFindings:
    """Whether they know each host as its reservation does."""
    found = DnsFindings()
    for spec in specs:
        for resolver in resolvers.of(spec.ip) if spec.present else ():
            names, addresses = (
                resolvers.ask(resolver, reverse_name(spec.ip), "PTR"),
                resolvers.ask(resolver, spec.name, "A"),
            )
            if names is None or addresses is None:
                continue
            said = f"{resolver}, the DNS server that DHCP hands out, calls {spec.ip} {', '.join(names) or 'nothing'}"
            is_named = spec.name in names or spec.short_name in names
            if names and not is_named and not replace:
                found.refused[spec.name] = f"{said}. Choose another address, or correct that PTR and set replace."
            elif not (is_named and spec.ip in addresses):
                found.missing_records.append(f"{said}, and has {', '.join(addresses) or 'no address'} for {spec.name}.")
    return found
