"""Reservations in the files of dnsmasq.

dnsmasq tells a client only the first label of its name. A host that must be called by its FQDN therefore sets a tag
of that name, and a dhcp-option for the tag sends the whole name.
"""

from __future__ import annotations

import contextlib
import ipaddress
import re
import struct
from collections import defaultdict
from collections.abc import Sequence

from ...errors import GpuFleetError
from ..dnsmasq_files import DnsmasqFiles, Line
from ..source import Edit
from ..workspace import Workspace
from .config import DhcpConfig, spelled_like
from .model import HostSpec, Pool, Reservation, Subnet, known_addresses, known_mac, known_names
from .spacing import Block

_LEASE_TIME = re.compile(r"[0-9]+[smhdw]?|infinite", re.IGNORECASE)
_NAME = re.compile(r"[\w.-]+", re.ASCII)


def _kind(value: str) -> str:
    """dnsmasq knows a field of dhcp-host by its shape, not by its position."""
    if value.startswith(("set:", "net:")):
        return "set"
    if value.startswith("tag:") or value == "id:*" or _LEASE_TIME.fullmatch(value):
        return "shared"
    if not value or value.lower().startswith(("id:", "[")) or value == "ignore":
        return "other"
    if ":" in value:
        return "mac"
    return "ip" if known_addresses([value]) else "name"


def _of_kind(line: Line, kind: str) -> list[str]:
    return [value for value in line.values if _kind(value) == kind]


def _tags(line: Line) -> list[str]:
    return [value[4:] for value in line.values if value.startswith(("tag:", "net:"))]


def _mentions(tag: str, name: str) -> bool:
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(name.partition('.')[0])}(?![a-z0-9])", tag, re.IGNORECASE))


def _option_value(line: Line, *names: str) -> list[str]:
    values = [value for value in line.values if not value.startswith(("tag:", "net:"))]
    return values[1:] if values[:1] and values[0].lower() in names else []


def _connected_networks() -> list[ipaddress.IPv4Network]:
    networks = []
    with (
        contextlib.suppress(OSError, ValueError),
        open("/proc/net/route", errors="replace") as routes,
    ):
        for row in map(str.split, list(routes)[1:]):
            address, gateway, mask = (ipaddress.IPv4Address(struct.pack("=I", int(row[n], 16))) for n in (1, 2, 7))
            if int(mask) and not int(gateway):
                networks.append(ipaddress.IPv4Network(f"{address}/{mask}", strict=False))
    return networks


def _network(addresses: Sequence[ipaddress.IPv4Address], mask: str | None) -> ipaddress.IPv4Network:
    """Without a netmask dnsmasq takes the interface's. Where this host has none there, a /24 is assumed."""
    if mask:
        return ipaddress.IPv4Network(f"{addresses[0]}/{mask}", strict=False)
    assumed = [ipaddress.IPv4Network((addresses[0], length), strict=False) for length in range(24, -1, -1)]
    connected = sorted(_connected_networks(), key=lambda network: -network.prefixlen)
    return next(network for network in connected + assumed if all(address in network for address in addresses))


class DnsmasqConfig(DhcpConfig):
    def __init__(self, workspace: Workspace, path: str) -> None:
        super().__init__(workspace, path)
        self._files = files = DnsmasqFiles(workspace, path)
        self._options = files.all("dhcp-option", "dhcp-option-force")
        self._naming = {
            _tags(line)[0]: line
            for line in self._options
            if len(_tags(line)) == 1 and _option_value(line, "12", "option:hostname")
        }
        self._table: dict[str, list[str]] = defaultdict(list)
        for line in files.all("hosts"):
            for name in known_names(line.values[1:]):
                self._table[name] += known_addresses(line.values[:1])
        for line in files.all("host-record"):
            for name in known_names(_of_kind(line, "name")):
                self._table[name] += known_addresses(line.values)
        self._lines = {self._reservation(line): line for line in files.all("dhcp-host", "ethers")}
        self.existing.reservations = list(self._lines)
        self._range_tags: dict[Subnet, list[str]] = {}
        for line in files.all("dhcp-range"):
            self._read_range(line)
        self.existing.subnets = list(self._range_tags)
        self.existing.cautions += [
            f"{line.place} is no valid host entry, and dnsmasq will skip it."
            for line in files.all("dhcp-host")
            if not all(map(_NAME.fullmatch, _of_kind(line, "name")))
        ]

    def _addresses_of(self, name: str) -> list[str]:
        """dnsmasq drops the domain from a host's name before it looks for the name in its tables."""
        return self._table.get(name.partition(".")[0]) or self._table.get(name) or []

    def _entry_lines(self, line: Line) -> list[Line]:
        """A host's line, and the option for its name if that stands directly below."""
        naming = self._naming_line(line)
        is_below = (
            naming
            and naming.source is line.source
            and naming.source.line_start(naming.start) == line.source.line_end(line.end)
        )
        return [line, naming] if naming and is_below else [line]

    def _block(self, line: Line) -> Block | None:
        """None for an entry that has no other directly before or after it."""
        own, lines = self._entry_lines(line), [other for other in self._files.lines if other.source is line.source]
        index = lines.index(line)
        before, after = (
            [other for other in side if other.option == "dhcp-host" or other in self._naming.values()]
            for side in (lines[max(index - 1, 0) : index], lines[index + len(own) :][:1])
        )
        ends = before[0].end if before else None, after[0].start if after else None
        return Block(line.source, line.start, own[-1].end, *ends) if before or after else None

    def _naming_line(self, line: Line) -> Line | None:
        return next(filter(None, (self._naming.get(tag[4:]) for tag in _of_kind(line, "set"))), None)

    def _reservation(self, line: Line) -> Reservation:
        names, naming = known_names(_of_kind(line, "name")[-1:]), self._naming_line(line)
        sent_name = known_names(_option_value(naming, "12", "option:hostname")[:1]) if naming else []
        addresses = known_addresses(_of_kind(line, "ip")) or [ip for name in names for ip in self._addresses_of(name)]
        obstacle = "it tells dnsmasq to ignore the host" if "ignore" in line.values else None
        return Reservation(
            names=[*sent_name, *names],
            macs=[m for v in _of_kind(line, "mac") for m in known_mac(v.split("-")[-1])],
            addresses=addresses,
            host_name=next(iter(sent_name + [name.partition(".")[0] for name in names]), None),
            locate=lambda: line.place,
            obstacle=obstacle,
            futility=obstacle,
        )

    def _read_range(self, line: Line) -> None:
        found = known_addresses(line.values)
        if not found or "proxy" in line.values:
            return
        is_static = "static" in line.values
        count = 1 if is_static else 2
        ends = sorted(map(ipaddress.IPv4Address, found[:count]))
        try:
            network = _network(ends, next(iter(found[count:]), None))
        except ValueError:
            network = _network(ends, None)
        subnet = next((known for known in self._range_tags if known.network == network), None)
        if not subnet:
            own_tags = {value.removeprefix("set:").removeprefix("tag:") for value in line.values}
            options = [option for option in self._options if own_tags.issuperset(_tags(option))]
            routers, dns_servers = (
                [ip for o in options for ip in known_addresses(_option_value(o, *names)) if ip != "0.0.0.0"]
                for names in (("3", "option:router"), ("6", "option:dns-server"))
            )
            subnet = Subnet(network, lambda: line.place, [], routers, dns_servers)
            self._range_tags[subnet] = [v[4:] for v in line.values if v.startswith("tag:") and v[4:5] != "!"]
        if not is_static:
            subnet.pools.append(Pool(ends[0], ends[-1], is_unsafe=False))

    def checker(self) -> list[str]:
        return self._files.checker

    def _naming_edit(self, spec: HostSpec, host: Line | None) -> Edit:
        if self._files.is_bare_hosts_file:
            raise GpuFleetError(
                f"dnsmasq sends the FQDN {spec.name} only through a dhcp-option, which {self.path} cannot hold. "
                "Name the main configuration file, or use the short host name."
            )
        text = f"dhcp-option=tag:{spec.name},12,{spec.name}"
        if host and host.option == "dhcp-host" and host.source not in self._files.dhcp_host_files:
            return self._entry_lines(host)[-1].followed_by([text])
        return self._files.at_end([text])

    def _values(self, spec: HostSpec, peer: Line | None) -> list[str]:
        """The peer's fields in its order, with the lease time and the tags that are not specific to the peer."""
        subnet = self.existing.subnet_of(spec.ip)
        required = [f"set:{tag}" for tag in self._range_tags[subnet] if tag != "known"] if subnet else []
        model = peer.values if peer else required
        names = _of_kind(peer, "name") if peer else []
        # Alone, a label such as 101 would be read as a lease time.
        is_short = names and "." not in names[0] and _kind(spec.short_name) == "name"
        own = {
            "mac": spelled_like(spec.mac, "".join(_of_kind(peer, "mac")) if peer else ""),
            "ip": spec.ip,
            "name": spec.short_name if is_short else spec.name,
        }
        values = []
        for value in model:
            kind = _kind(value)
            is_personal = value[4:] in self._naming or any(_mentions(value[4:], name) for name in names)
            if kind in own:
                values.append(own.pop(kind))
            elif kind == "shared" or (kind == "set" and (value in required or not is_personal)):
                values.append(value)
        return [*own.values(), *values] + [f"set:{spec.name}"] * spec.needs_fqdn

    def add(self, specs: Sequence[HostSpec]) -> list[Edit]:
        files, edits = self._files, []
        for spec in specs:
            lines = map(self._lines.__getitem__, self.existing.peers_of(spec))
            peer = next((line for line in lines if line.option == "dhcp-host" and files.is_writable(line)), None)
            values = self._values(spec, peer)
            hosts_file = next((source for source in files.dhcp_host_files if not source.banner), None)
            if peer:
                parting = block.parting() if (block := self._block(peer)) else []
                edits.append(self._entry_lines(peer)[-1].followed_by([*parting, peer.like_this(values)]))
            else:
                edits.append(files.at_end([("" if hosts_file else "dhcp-host=") + ",".join(values)], hosts_file))
            if spec.needs_fqdn:
                edits.append(self._naming_edit(spec, peer))
        return edits

    def change(self, entry: Reservation, spec: HostSpec) -> list[Edit]:
        line, naming = self._lines[entry], self._own_naming_line(entry)
        if line.option == "ethers":
            return [line.removal(), *self.add([spec])]
        own = {"mac": spec.mac, "ip": spec.ip, "name": spec.name}
        is_right = {"mac": spec.mac in entry.macs, "ip": spec.ip in _of_kind(line, "ip"), "name": True}
        is_renamed = not entry.has_host_name(spec)
        values = []
        for field, value in zip(line.fields, line.values):
            kind = _kind(value)
            replacement = own.pop(kind, None)
            if not is_right.get(kind, True):
                values += [replacement] if replacement else []
            elif not (is_renamed and kind == "set" and value[4:] in self._naming):
                values.append(field.text)
        values += own.values()
        edits = [naming.removal()] if naming and is_renamed else []
        if is_renamed and spec.needs_fqdn:
            values.append(f"set:{spec.name}")
            edits.append(self._naming_edit(spec, line))
        return [line.source.replace(line.source.line_start(line.start), line.end, line.like_this(values)), *edits]

    def _own_naming_line(self, entry: Reservation) -> Line | None:
        naming = self._naming_line(self._lines[entry])
        return naming if naming and _tags(naming)[0] in entry.names else None

    def _lines_of(self, entries: Sequence[Reservation]) -> list[Line]:
        return [line for entry in entries for line in (self._lines[entry], self._own_naming_line(entry)) if line]

    def remove(self, entries: Sequence[Reservation]) -> list[Edit]:
        blocks = filter(None, (self._block(self._lines[entry]) for entry in entries))
        partings = [edit for block in blocks for edit in block.parting_removal()]
        return [*partings, *(line.removal() for line in self._lines_of(entries))]

    def facts(self, without: Sequence[Reservation]) -> object:
        return self._files.facts(self._lines_of(without))
