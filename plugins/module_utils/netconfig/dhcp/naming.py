"""Asks the resolvers that DHCP hands out whether they call each host what its reservation does."""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import GpuFleetError
from ..dns.names import reverse_name
from ..dns.query import NameServer
from .plan import Holdings, Wish


def check_pointers(wishes: Sequence[Wish], holdings: Holdings, replace: bool) -> tuple[dict[str, str], list[str]]:
    """Refusals and warnings. Missing records are neither, since they may be the next thing to be added."""
    refused: dict[str, str] = {}
    warnings = []
    silent: set[str] = set()
    for wish in wishes:
        subnet = holdings.subnet_of(wish.ip) if wish.present else None
        for resolver in [address for address in subnet.dns_servers if address not in silent] if subnet else ():
            server = NameServer(resolver)
            try:
                names = server.ask(reverse_name(wish.ip), "PTR").values("PTR")
            except GpuFleetError as error:
                silent.add(resolver)
                warnings.append(f"Whether DNS agrees with the reservations is unknown. {error}")
                continue
            if names and wish.name not in names and wish.short_name not in names:
                problem = f"{resolver}, the DNS server that DHCP hands out, calls {wish.ip} {', '.join(names)}."
                if replace:
                    warnings.append(f"{wish.name}: {problem}")
                else:
                    refused[wish.name] = f"{problem} Choose another address, or correct that PTR and set replace."
    return refused, warnings
