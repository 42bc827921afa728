"""Asks the resolvers that DHCP hands out whether they know each host as its reservation does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...errors import GpuFleetError
from ..dns.names import reverse_name
from ..dns.query import NameServer
from .model import Holdings, Wish


@dataclass
class DnsFindings:
    refused: dict[str, str] = field(default_factory=dict)
    unanswered: list[str] = field(default_factory=list)
    missing_records: list[str] = field(default_factory=list)


def ask_resolvers(wishes: Sequence[Wish], holdings: Holdings, replace: bool) -> DnsFindings:
    found = DnsFindings()
    silent: set[str] = set()
    for wish in wishes:
        subnet = holdings.subnet_of(wish.ip) if wish.present else None
        for resolver in [address for address in subnet.dns_servers if address not in silent] if subnet else ():
            server = NameServer(resolver)
            try:
                names = server.ask(reverse_name(wish.ip), "PTR").values("PTR")
                addresses = server.ask(wish.name, "A").values("A")
            except GpuFleetError as error:
                silent.add(resolver)
                found.unanswered.append(f"Whether DNS agrees with the reservations is unknown. {error}")
                continue
            said = f"{resolver}, the DNS server that DHCP hands out, calls {wish.ip} {', '.join(names) or 'nothing'}"
            is_named = wish.name in names or wish.short_name in names
            if names and not is_named and not replace:
                found.refused[wish.name] = f"{said}. Choose another address, or correct that PTR and set replace."
            elif not (is_named and wish.ip in addresses):
                found.missing_records.append(f"{said}, and has {', '.join(addresses) or 'no address'} for {wish.name}.")
    return found
