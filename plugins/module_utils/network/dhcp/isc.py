"""Host declarations in the files of ISC dhcpd."""

from __future__ import annotations

import ipaddress
import os
from collections.abc import Sequence

from ...errors import GpuFleetError
from ..braces import DHCPD, Statement, parse
from ..source import Edit
from ..workspace import Includes, Workspace
from .config import DhcpConfig, spelled_like
from .model import HostSpec, Pool, Reservation, Subnet, known_addresses, known_mac, known_names
from .spacing import Block, blank_lines_above

_MAC, _ADDRESS, _HOST_NAME = ("hardware",), ("fixed-address",), ("option", "host-name")
_UNKNOWN_CLIENT_RULES = {
    **{f"{verb} unknown clients": verb == "allow" for verb in ("allow", "deny", "ignore")},
    **{f"boot unknown clients {flag}": flag in ("true", "on") for flag in ("true", "on", "false", "off")},
}


def _own(scope: Statement, *words: str) -> list[str]:
    """The arguments of the scope's statement that begins with these words."""
    found = scope.find(*words)
    return [word for word in found.words[len(words) :] if word != ","] if found else []


def _inherited(scope: Statement, *words: str) -> list[str]:
    return next(filter(None, (_own(outer, *words) for outer in scope.scopes())), [])


def _serves_unknown_clients(range_: Statement) -> bool:
    """A pool's rules only ever shut clients out. Of those outside pools, the innermost counts."""
    for scope in range_.scopes():
        rules = [" ".join(child.words).lower().replace("-", " ") for child in scope.children if child.opening is None]
        if scope.keyword == "pool":
            allowed = {rule for rule in rules if rule.startswith("allow ")}
            if allowed == {"allow known clients"} or "deny unknown clients" in rules:
                return False
        elif said := [_UNKNOWN_CLIENT_RULES[rule] for rule in rules if rule in _UNKNOWN_CLIENT_RULES]:
            return said[-1]
    return True


def _pool(range_: Statement, addresses: Sequence[str]) -> Pool:
    ends = sorted(map(ipaddress.IPv4Address, addresses))
    form = "range dynamic-bootp {} {};" if range_.begins("range", "dynamic-bootp") else "range {} {};"
    return Pool(ends[0], ends[-1], _serves_unknown_clients(range_), lambda: range_.place, form)


def _block(host: Statement) -> Block:
    siblings = host.parent.children if host.parent else [host]
    index = siblings.index(host)
    before, after = (
        [other for other in side if other.keyword == "host" and other.source is host.source]
        for side in (siblings[max(index - 1, 0) : index], siblings[index + 1 : index + 2])
    )
    return Block(
        host.source, host.start, host.end, before[0].end if before else None, after[0].start if after else None
    )


class IscConfig(DhcpConfig):
    def __init__(self, workspace: Workspace, path: str) -> None:
        super().__init__(workspace, path)
        folder = os.path.dirname(path)
        self._root = parse(Includes(workspace), path, DHCPD, lambda name, _: [os.path.join(folder, name)])
        self._hosts: dict[Reservation, Statement] = {}
        self._naming: dict[Statement, tuple[list[str], bool]] = {}
        for statement in self._root.walk():
            if statement.opening is None:
                continue
            if statement.keyword == "host" and statement.words[1:]:
                self._hosts[self._reservation(statement)] = statement
            elif statement.keyword == "subnet":
                self.existing.subnets.append(self._subnet(statement))
            elif statement.keyword == "subnet6":
                raise GpuFleetError(f"{statement.place}: this is a DHCPv6 configuration, which is not supported.")
            elif statement.begins("failover", "peer"):
                self.existing.cautions.append(f"{statement.place} names a failover peer. Give it the same hosts.")
        self.existing.reservations = list(self._hosts)
        self._labels = {host.words[1].lower() for host in self._hosts.values()}

    def _naming_in(self, scope: Statement) -> tuple[list[str], bool]:
        """The host name that hosts inherit here, and whether their label serves as one."""
        if scope not in self._naming:
            flag = "".join(_inherited(scope, "use-host-decl-names")).lower()
            self._naming[scope] = _inherited(scope, *_HOST_NAME), flag in ("on", "true")
        return self._naming[scope]

    def _reservation(self, host: Statement) -> Reservation:
        label, fixed = host.words[1], _own(host, *_ADDRESS)
        inherited, label_is_name = self._naming_in(host.parent or host)
        sent_name = _own(host, *_HOST_NAME) or inherited or ([label] if label_is_name else [])
        # With more than one word it is an expression, which only the server can work out.
        host_name = known_names(sent_name if len(sent_name) == 1 else [])
        domain = _own(host, "option", "domain-name")
        qualified = [f"{name}.{domain[0]}" for name in host_name or [label] if domain and "." not in name]
        address_names = known_names(word for word in fixed if not known_addresses([word]))
        aliases = [*_own(host, "ddns-hostname")[:1], *address_names]
        return Reservation(
            names=known_names([*host_name, label, *qualified, *aliases]),
            macs=known_mac("".join(_own(host, *_MAC)[1:])),
            addresses=known_addresses(fixed),
            host_name=host_name[0] if host_name else None,
            locate=lambda: host.place,
            address_names=address_names,
        )

    def _subnet(self, subnet: Statement) -> Subnet:
        try:
            network = ipaddress.IPv4Network("/".join(known_addresses(subnet.words[1:4])), strict=False)
        except ValueError:
            raise subnet.source.error(subnet.start, "this subnet needs an address and a netmask without gaps") from None
        shared = subnet.parent if subnet.parent and subnet.parent.keyword == "shared-network" else subnet
        ranges = (statement for statement in shared.walk() if statement.keyword == "range")
        pools = [_pool(each, addresses) for each in ranges if (addresses := known_addresses(each.words))]
        routers, dns_servers = (
            known_addresses(_inherited(subnet, "option", name)) for name in ("routers", "domain-name-servers")
        )
        return Subnet(network, lambda: subnet.place, pools, routers, dns_servers)

    def checker(self) -> list[str]:
        return ["dhcpd", "-t", "-cf", self.path]

    def _label(self, spec: HostSpec, peer: Statement | None) -> str:
        choices = [spec.short_name, spec.name, *(f"{spec.name}-{number}" for number in range(2, len(self._labels) + 3))]
        is_long = not peer or "." in peer.words[1]
        label = next(choice for choice in choices[is_long:] if choice not in self._labels)
        self._labels.add(label)
        return label

    @staticmethod
    def _statements(spec: HostSpec, peer: Statement | None) -> dict[tuple[str, ...], str]:
        return {
            _MAC: f"ethernet {spelled_like(spec.mac, ''.join(_own(peer, *_MAC)[1:]) if peer else '')}",
            _ADDRESS: spec.ip,
            _HOST_NAME: f'"{spec.offered_name}"',
        }

    def _declaration(self, spec: HostSpec, peer: Statement | None) -> str:
        values = self._statements(spec, peer)
        before_brace, first, between, last = " ", "\n  ", "\n  ", "\n"
        if peer and peer.opening and peer.children and all(child.source is peer.source for child in peer.children):
            source, children = peer.source, peer.children
            domain = spec.name.partition(".")[2]
            if domain and _own(peer, "option", "domain-name") == [domain]:
                values["option", "domain-name"] = f'"{domain}"'
            order = {words: child.start for words in values if (child := peer.find(*words))}
            values = dict(sorted(values.items(), key=lambda item: order.get(item[0], peer.end)))
            before_brace = source.gap(peer.tokens[-1].end, peer.opening)
            first = source.gap(peer.opening + 1, children[0].start)
            between = source.gap(children[0].end, children[1].start) if children[1:] else first
            last = source.gap(children[-1].end, peer.end - 1)
        body = between.join(f"{' '.join(words)} {value};" for words, value in values.items())
        return f"host {self._label(spec, peer)}{before_brace}{{{first}{body}{last}}}"

    @staticmethod
    def _after(neighbour: Statement, text: str, parting: Sequence[str] = ()) -> Edit:
        source, scope = neighbour.source, neighbour.parent
        if not source.ends_line(neighbour.end):
            return source.replace(neighbour.end, neighbour.end, " " + " ".join(text.split()))
        limit = scope.end if scope and scope.source is source else len(source.text)
        offset = source.past_marked_block(source.line_end(neighbour.end), limit)
        return source.insert_lines(offset, [*parting, *(source.indent(neighbour.start) + text).split("\n")])

    def _addition(self, spec: HostSpec) -> Edit:
        """Beside a peer of its subnet, whose scope may hold the boot settings; else at the top level."""
        main = self._root.source
        peers = [self._hosts[entry] for entry in self.existing.peers_of(spec)]
        if len(self.existing.subnets) == 1:  # it is then also the subnet of hosts whose address is a host name
            peers += [host for entry, host in reversed(self._hosts.items()) if entry.address_names]
        peers += [host for host in reversed(self._hosts.values()) if host.parent is self._root and host.source is main]
        if peer := next((host for host in peers if host.source is main or not host.source.banner), None):
            return self._after(peer, self._declaration(spec, peer), _block(peer).parting())
        lines, parting = self._declaration(spec, None).split("\n"), [""] * blank_lines_above(main, len(main.text))[0]
        return main.insert_lines(len(main.text), [*lines, *parting] if parting else ["", *lines])

    def add(self, specs: Sequence[HostSpec]) -> list[Edit]:
        return [self._addition(spec) for spec in specs]

    def change(self, entry: Reservation, spec: HostSpec) -> list[Edit]:
        host, edits = self._hosts[entry], []
        is_right = {
            _MAC: spec.mac in entry.macs,
            _ADDRESS: spec.ip in entry.addresses,
            _HOST_NAME: entry.has_host_name(spec),
        }
        for words, value in self._statements(spec, host).items():
            statement, text = host.find(*words), f"{' '.join(words)} {value};"
            if is_right[words]:
                continue
            if statement and statement.tokens[len(words) :]:
                edits.append(
                    statement.source.replace(statement.tokens[len(words)].start, statement.tokens[-1].end, value)
                )
            elif host.children:
                edits.append(self._after(host.children[-1], text))
            else:
                edits.append(host.source.replace(host.end - 1, host.end - 1, f" {text}"))
        return edits

    def remove(self, entries: Sequence[Reservation]) -> list[Edit]:
        blocks = [_block(self._hosts[entry]) for entry in entries]
        return [edit for b in blocks for edit in (*b.parting_removal(), b.source.remove(b.start, b.end))]

    def facts(self, without: Sequence[Reservation]) -> object:
        skipped = {self._hosts[entry] for entry in without}

        def statements_in(scope: Statement) -> list[object]:
            return [(child.words, statements_in(child)) for child in scope.children if child not in skipped]

        return statements_in(self._root)
