"""Reservations in the configuration of Kea's DHCPv4 server."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import GpuFleetError
from ..source import Edit, shown
from ..workspace import Includes, Workspace
from .config import DhcpConfig, spelled_like
from .kea_json import Node, insert_after, insert_into_empty, parse, remove_items
from .model import HostSpec, Pool, Reservation, Subnet, known_addresses, known_mac, known_names

_LIST, _MAC, _ADDRESS, _HOST_NAME = "reservations", "hw-address", "ip-address", "hostname"
_OTHER_IDENTIFIERS = ("client-id", "duid", "circuit-id", "flex-id")
Scopes = Sequence[Node]  # from the inside out


class _Entry(NamedTuple):
    node: Node
    container: Node
    owner: Node


def _setting(scopes: Scopes, name: str) -> str:
    return next(filter(None, (scope.text(name) for scope in scopes if scope.get(name))), "")


def _option(scopes: Scopes, name: str, code: str) -> list[str]:
    options = [option for scope in scopes for option in scope.objects("option-data")]
    return next((o.text("data").split(",") for o in options if o.text("name") == name or o.text("code") == code), [])


def _reads_globals(scopes: Scopes) -> bool:
    return _setting(scopes, "reservations-global") == "true" or _setting(scopes, "reservation-mode") == "global"


def _reads_own(scopes: Scopes) -> bool:
    is_off = _setting(scopes, "reservation-mode") in ("global", "disabled", "off")
    return _setting(scopes, "reservations-in-subnet") != "false" and not is_off


def _suffix(scopes: Scopes) -> str:
    return _setting(scopes, "ddns-qualifying-suffix").lower().strip(".")


def _pools(scopes: Scopes) -> list[Pool]:
    mode, out_of_pool = _setting(scopes, "reservation-mode"), _setting(scopes, "reservations-out-of-pool")
    # Before it leases an address, Kea looks for a reservation of it only among the subnet's own.
    is_unsafe = "true" in out_of_pool or "out-of" in mode or not _reads_own(scopes)
    pools = []
    for pool in scopes[0].objects("pools"):
        with contextlib.suppress(ValueError):
            first, dash, last = "".join(pool.text("pool").split()).partition("-")
            low = ipaddress.IPv4Network(first, strict=False)
            high = ipaddress.IPv4Network(last, strict=False) if dash else low
            locate = functools.partial(getattr, pool, "place")
            pools.append(Pool(low.network_address, high.broadcast_address, is_unsafe, locate, '"pool": "{} - {}"'))
    return pools


class KeaConfig(DhcpConfig):
    def __init__(self, workspace: Workspace, path: str) -> None:
        super().__init__(workspace, path)
        self._root = parse(Includes(workspace), path)
        server = self._root.get("Dhcp4")
        if not server or not server.is_object:
            has = "is for DHCPv6, which is not supported" if self._root.get("Dhcp6") else 'has no "Dhcp4" object'
            raise GpuFleetError(f"{path} {has}. Name the main file of kea-dhcp4.")
        self._server = server
        self._scopes: dict[Subnet, Scopes] = {}
        self._entries: dict[Reservation, _Entry] = {}
        for outer in [[server], *([network, server] for network in server.objects("shared-networks"))]:
            for subnet in outer[0].objects("subnet4"):
                self._scopes[self._subnet([subnet, *outer])] = [subnet, *outer]
        self.existing.subnets = list(self._scopes)
        for scopes in [[server], *self._scopes.values()]:
            self._read_entries(scopes)
        self.existing.reservations = list(self._entries)
        if server.get("hosts-database") or server.get("hosts-databases"):
            self.existing.cautions.append(
                "Kea also keeps reservations in a database, which was not checked for conflicts."
            )
        if any("libdhcp_ha" in hook.text("library") for hook in server.objects("hooks-libraries")):
            self.existing.cautions.append("This Kea is one of an HA pair. Give its partner the same reservations.")

    def _subnet(self, scopes: Scopes) -> Subnet:
        node = scopes[0]
        try:
            network = ipaddress.IPv4Network(node.text("subnet").strip(), strict=False)
        except ValueError:
            raise GpuFleetError(f"{node.place}: {shown(node.text('subnet'))} is not a subnet.") from None
        identifiers = self._server.get("host-reservation-identifiers")
        obstacle = None
        if not _reads_own(scopes) and not _reads_globals(scopes):
            obstacle = "has reservations switched off. Set reservations-in-subnet"
        elif identifiers and not {f'"{_MAC}"', '"auto"'} & {item.first.token.text for item in identifiers.items}:
            obstacle = f'does not know hosts by MAC. Add "{_MAC}" to host-reservation-identifiers ({identifiers.place})'
        routers, dns_servers = _option(scopes, "routers", "3"), _option(scopes, "domain-name-servers", "6")
        addresses = known_addresses(routers), known_addresses(dns_servers)
        return Subnet(network, lambda: node.place, _pools(scopes), *addresses, obstacle, _suffix(scopes))

    def _scopes_of(self, addresses: Sequence[str], otherwise: Scopes) -> Scopes:
        subnet = self.existing.subnet_of(addresses[0]) if addresses else None
        return self._scopes[subnet] if subnet else otherwise

    def _read_entries(self, scopes: Scopes) -> None:
        container, suffix = scopes[0].get(_LIST), _suffix(scopes)
        if not container:
            return
        if not container.is_list:
            raise GpuFleetError(f'{container.place}: "{_LIST}" is not a list.')
        for node in scopes[0].objects(_LIST):
            addresses = known_addresses([node.text(_ADDRESS)])
            if len(scopes) == 1:
                suffix = _suffix(self._scopes_of(addresses, scopes))
            entry = self._reservation(node, addresses, suffix)
            entry.is_global = len(scopes) == 1
            if len(scopes) > 1 and not _reads_own(scopes):
                entry.futility = "its subnet's own reservations are switched off. Set reservations-in-subnet"
            elif len(scopes) == 1 and not _reads_globals(self._scopes_of(addresses, scopes)):
                entry.futility = "global reservations are switched off. Move it to its subnet"
            self._entries[entry] = _Entry(node, container, scopes[0])

    @staticmethod
    def _reservation(node: Node, addresses: list[str], suffix: str) -> Reservation:
        written = node.text(_HOST_NAME).strip()
        is_complete = not suffix or written.lower().removesuffix(".").endswith(f".{suffix}")
        sent_name = known_names([written if is_complete or not written else f"{written.removesuffix('.')}.{suffix}"])
        return Reservation(
            names=known_names([written]) if "." in written else sent_name,
            macs=known_mac(node.text(_MAC).strip().replace(" ", ":")),
            addresses=addresses,
            host_name=sent_name[0] if sent_name else None,
            locate=lambda: node.place,
            obstacle=None if node.is_in_one_file else "it starts in one file and ends in another",
        )

    def checker(self) -> list[str]:
        return ["kea-dhcp4", "-t", self.path]

    def _values(self, spec: HostSpec, peer: Node | None) -> dict[str, str]:
        name, suffix = spec.offered_name, _suffix(self._scopes_of([spec.ip], [self._server]))
        if suffix:
            name = name.removesuffix(f".{suffix}")
        values = {_MAC: spelled_like(spec.mac, peer.text(_MAC) if peer else ""), _ADDRESS: spec.ip, _HOST_NAME: name}
        return {key: json.dumps(value) for key, value in values.items()}

    def _text(self, spec: HostSpec, peer: Node | None) -> str:
        values = self._values(spec, peer)
        colon, first, between, last = ": ", " ", " ", " "
        if peer and peer.items and all(item.is_in_one_file and item.source is peer.source for item in peer.items):
            source, members = peer.source, peer.items
            order = {member.name: member.start for member in members}
            values = dict(sorted(values.items(), key=lambda item: order.get(item[0], peer.end)))
            colon = ": " if source.text[members[0].first.token.start - 1] == " " else ":"
            first = source.gap(peer.start + 1, members[0].start)
            between = source.gap(members[-2].end + 1, members[-1].start) if members[1:] else first
            last = source.gap(members[-1].end, peer.end - 1)
        return "{" + first + f",{between}".join(f'"{key}"{colon}{value}' for key, value in values.items()) + last + "}"

    def _insertion_point(self, spec: HostSpec) -> tuple[Node, Node | None]:
        """The object whose list gets the entry, and the entry that it follows."""
        scopes = self._scopes_of([spec.ip], [self._server])
        owners = [scopes[0]] * _reads_own(scopes) + [self._server] * _reads_globals(scopes) or [self._server]
        if any(pool.has(spec.ip) for pool in _pools(scopes)):
            owners = owners[:1]
        for entry in map(self._entries.__getitem__, self.existing.peers_of(spec)):
            if entry.owner in owners and (entry.node.source is self._root.source or not entry.node.source.banner):
                return entry.owner, entry.node
        container = owners[0].get(_LIST)
        return owners[0], container.items[-1] if container and container.items else None

    def add(self, specs: Sequence[HostSpec]) -> list[Edit]:
        groups = defaultdict(list)
        for spec in specs:
            owner, peer = self._insertion_point(spec)
            groups[owner, peer].append(
                self._text(spec, peer if peer and peer.is_object and peer.is_in_one_file else None)
            )
        edits = []
        for (owner, peer), texts in groups.items():
            container = owner.get(_LIST)
            if container:
                edits += insert_after(peer, container, texts) if peer else [insert_into_empty(container, texts)]
            elif owner.items:
                member = owner.items[-1]
                lines = ",".join(f"\n{member.source.indent(member.end - 1)}  {text}" for text in texts)
                edits += insert_after(member, owner, [f'"{_LIST}": [{lines} ]'])
            else:
                raise GpuFleetError(f"{owner.place}: the server has no subnet for a reservation.")
        return edits

    def change(self, entry: Reservation, spec: HostSpec) -> list[Edit]:
        node, edits, missing = self._entries[entry].node, [], []
        is_right = {
            _MAC: spec.mac in entry.macs,
            _ADDRESS: spec.ip in entry.addresses,
            _HOST_NAME: entry.has_host_name(spec),
        }
        for key, value in self._values(spec, node).items():
            if is_right[key]:
                continue
            # An entry has one identifier only.
            conflicting = filter(None, map(node.get, _OTHER_IDENTIFIERS if key == _MAC else ()))
            if member := node.get(key):
                edits.append(member.source.replace(member.first.token.start, member.end, value))
            elif rival := next(conflicting, None):
                edits.append(rival.source.replace(rival.start, rival.end, f'"{key}": {value}'))
            else:
                missing.append(f'"{key}": {value}')
        return edits + (insert_after(node.items[-1], node, missing) if missing else [])

    def remove(self, entries: Sequence[Reservation]) -> list[Edit]:
        groups = defaultdict(set)
        for node, container, owner in map(self._entries.__getitem__, entries):
            groups[container, owner].add(node)
        edits: list[Edit] = []
        for (container, owner), nodes in groups.items():
            is_spent = len(nodes) == len(container.items) and _was_made_here(container)
            edits += remove_items(owner, [container]) if is_spent else remove_items(container, nodes)
        return edits

    def facts(self, without: Sequence[Reservation]) -> object:
        return self._root.data({self._entries[entry].node for entry in without})


def _was_made_here(container: Node) -> bool:
    """Recognises a list that add() created. Only such a list is removed with its last entry."""
    if not all(node.is_in_one_file and node.source is container.source for node in [container, *container.items]):
        return False
    text = container.source.text
    if any(text[one.end : other.start].strip(", \t\r\n") for one, other in zip(container.items, container.items[1:])):
        return False  # comments stand between the entries
    opening = text[container.first.token.end : container.items[0].start]
    return "\n" in opening and not opening.strip() and text[container.items[-1].end : container.end] == " ]"
