"""The ways on after an address was refused: other addresses, or a smaller range."""

from __future__ import annotations

import contextlib
import heapq
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from ipaddress import IPv4Address
from itertools import islice
from typing import Callable

from .model import HostSpec, Pool, ServerState, Subnet

SUGGESTIONS, MAX_LOOKUPS = 3, 32
# This host's own addresses, and the neighbours that have answered it.
KERNEL_TABLES = {
    "/proc/net/fib_trie": r"([0-9.]+)\n +/32 host LOCAL",
    "/proc/net/arp": r"(?m)^([0-9.]+) +0x\w+ +0x[26] ",
}


def _seen_by_this_host() -> set[str]:
    seen: set[str] = set()
    for path, pattern in KERNEL_TABLES.items():
        with contextlib.suppress(OSError), open(path, errors="replace") as table:
            seen.update(re.findall(pattern, table.read()))
    return seen


def _outside_pools(subnet: Subnet, start: int, step: int) -> Iterator[int]:
    """The subnet's host addresses from `start` on, in the direction of `step`."""
    while int(subnet.network.network_address) < start < int(subnet.network.broadcast_address):
        if pool := next((pool for pool in subnet.pools if int(pool.first) <= start <= int(pool.last)), None):
            start = int(pool.last if step > 0 else pool.first)
        else:
            yield start
        start += step


class Adviser:
    """`is_in_dns` says whether the subnet's DNS servers have a name for an address."""

    def __init__(self, existing: ServerState, specs: Sequence[HostSpec], is_in_dns: Callable[[str], bool]) -> None:
        self._existing, self._is_in_dns = existing, is_in_dns
        self._requested = {spec.ip for spec in specs if spec.present}
        self._suggested: set[str] = set()

    @cached_property
    def _fixed(self) -> set[str]:
        entries = self._existing.reservations
        servers = (ip for subnet in self._existing.subnets for ip in (*subnet.routers, *subnet.dns_servers))
        return {*self._requested, *servers, *(ip for entry in entries for ip in entry.held_addresses)}

    @cached_property
    def _in_use(self) -> set[str]:
        return self._fixed | self._existing.mentioned_addresses() | _seen_by_this_host()

    def other_addresses(self, ip: str) -> str:
        """The nearest come first, and no two hosts get the same first choice."""
        subnet, origin = self._existing.subnet_of(ip), int(IPv4Address(ip))
        if not subnet:
            return ""
        both_ways = (_outside_pools(subnet, origin + step, step) for step in (1, -1))
        nearest = map(str, map(IPv4Address, heapq.merge(*both_ways, key=lambda other: abs(other - origin))))
        unused = (other for other in nearest if other not in self._in_use and other not in self._suggested)
        free = list(islice((other for other in islice(unused, MAX_LOOKUPS) if not self._is_in_dns(other)), SUGGESTIONS))
        self._suggested.update(free[:1])
        if not free:
            return "No free address was found outside the subnet's dynamic ranges."
        return f"These are free, as far as this server knows: {', '.join(free)}."

    def smaller_range(self, pool: Pool) -> str:
        """Its longest stretch without a fixed address, so that the hosts that are there already are safe too."""
        first, last = int(pool.first), int(pool.last)
        inside = sorted(number for ip in self._fixed if first <= (number := int(IPv4Address(ip))) <= last)
        walls = [first - 1, *inside, last + 1]
        below, above = max(zip(walls, walls[1:]), key=lambda pair: (pair[1] - pair[0], pair[0]))
        if above - below < 2:
            return f"To keep the address, remove the range at {pool.locate()}: it has only fixed addresses."
        text = pool.form.format(IPv4Address(below + 1), IPv4Address(above - 1))
        return (
            f"To keep the address, shrink the range at {pool.locate()} to `{text}`, "
            "and make sure that no client still holds a lease on it."
        )
