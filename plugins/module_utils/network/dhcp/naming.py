"""Asks the resolvers that DHCP hands out whether they know each host as its reservation does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...errors import GpuFleetError
from ..dns.names import reverse_name
from ..dns.query import NameServer
from .model import HostSpec, ServerState


@dataclass
class DnsFindings:
    refused: dict[str, str] = field(default_factory=dict)
    unanswered: list[str] = field(default_factory=list)
    missing_records: list[str] = field(default_factory=list)


def ask_resolvers(specs: Sequence[HostSpec], existing: ServerState, replace: bool) -> DnsFindings:
    found = DnsFindings()
    silent: set[str] = set()
    for spec in specs:
        subnet = existing.subnet_of(spec.ip) if spec.present else None
        for resolver in [address for address in subnet.dns_servers if address not in silent] if subnet else ():
            server = NameServer(resolver)
            try:
                names = server.ask(reverse_name(spec.ip), "PTR").values("PTR")
                addresses = server.ask(spec.name, "A").values("A")
            except GpuFleetError as error:
                silent.add(resolver)
                found.unanswered.append(f"Whether DNS agrees with the reservations is unknown. {error}")
                continue
            said = f"{resolver}, the DNS server that DHCP hands out, calls {spec.ip} {', '.join(names) or 'nothing'}"
            is_named = spec.name in names or spec.short_name in names
            if names and not is_named and not replace:
                found.refused[spec.name] = f"{said}. Choose another address, or correct that PTR and set replace."
            elif not (is_named and spec.ip in addresses):
                found.missing_records.append(f"{said}, and has {', '.join(addresses) or 'no address'} for {spec.name}.")
    return found
