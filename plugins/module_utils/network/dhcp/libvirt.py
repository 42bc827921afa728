"""Reservations in a libvirt network, whose dnsmasq files libvirt writes from the network's XML.

That dnsmasq tells a client only the first label of its name. A host that must be called by its FQDN therefore gets an
entry without a name, and takes its name from its PTR.
"""

from __future__ import annotations

import copy
import ipaddress
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...errors import GpuFleetError
from ..options import Options
from ..tools import run_tool
from .model import Holdings, Pool, Reservation, Subnet, Wish, known_addresses, known_mac, known_names
from .plan import Plan, make_plan
from .request import read_wishes


class _Step(NamedTuple):
    verb: str
    xml: str
    parent_index: int
    scope: str

    def reversed(self) -> _Step:
        return self._replace(verb="delete" if self.verb == "add" else "add")


def _xml(element: ET.Element) -> str:
    return ET.tostring(element, encoding="unicode").strip()


class _Definition:
    """The network as it runs (--live) or as it will start next time (--config)."""

    def __init__(self, xml: str, scope: str) -> None:
        root = ET.fromstring(xml)
        self.scope, self.holdings = scope, Holdings()
        self._place = f"libvirt network {root.findtext('name')}"
        self._dns_names = {host.get("ip"): host.findtext("hostname") for host in root.iterfind("dns/host")}
        self._parents: dict[Subnet | None, int] = {}
        self._hosts: dict[Reservation, tuple[ET.Element, int]] = {}
        for index, ip in enumerate(root.iterfind("ip")):
            if known_addresses([ip.get("address", "")]):
                self._read_subnet(ip, index)
        self.holdings.reservations = list(self._hosts)
        if not self._parents:
            raise GpuFleetError(f"The {self._place} has no IPv4 address, so it serves no DHCP. Use the site's server.")

    def _read_subnet(self, ip: ET.Element, index: int) -> None:
        own = ipaddress.IPv4Interface(f"{ip.get('address')}/{ip.get('prefix') or ip.get('netmask') or 24}")
        pools = [
            Pool(ipaddress.IPv4Address(each.get("start")), ipaddress.IPv4Address(each.get("end")), is_unsafe=False)
            for each in ip.iterfind("dhcp/range")
        ]
        obstacle = "has no <dhcp> element. Add one with `virsh net-edit`" if ip.find("dhcp") is None else None
        subnet = Subnet(own.network, lambda: self._place, pools, [str(own.ip)], [], obstacle)
        self.holdings.subnets.append(subnet)
        self._parents[subnet] = index
        for host in ip.iterfind("dhcp/host"):
            names = known_names([host.get("name") or self._dns_names.get(host.get("ip"))])
            macs, addresses = known_mac(host.get("mac", "")), known_addresses([host.get("ip", "")])
            told = names[0].partition(".")[0] if names else None
            self._hosts[Reservation(names, macs, addresses, told, lambda: self._place)] = host, index

    def plan(self, wishes: Sequence[Wish], replace: bool, refused: Mapping[str, str]) -> Plan:
        doubts = {
            wish.name: f"the {self._place} has a <dns> entry for {wish.ip}, so it would call the host "
            f"{wish.short_name} and not {wish.name}. Use the short name (gpu_node_name), or remove that entry."
            for wish in wishes
            if wish.present and wish.needs_fqdn and wish.ip in self._dns_names
        }
        return make_plan([wish for wish in wishes if wish.name not in refused], self.holdings, replace, doubts)

    def _addition(self, wish: Wish, old: ET.Element | None) -> _Step:
        host = ET.Element("host") if old is None else copy.deepcopy(old)
        host.attrib = {"mac": wish.mac, **({} if wish.needs_fqdn else {"name": wish.name}), "ip": wish.ip}
        return _Step("add", _xml(host), self._parents[self.holdings.subnet_of(wish.ip)], self.scope)

    def steps(self, plan: Plan) -> Iterator[_Step]:
        for entry, _ in [*plan.remove, *plan.change]:
            host, index = self._hosts[entry]
            yield _Step("delete", _xml(host), index, self.scope)
        yield from (self._addition(wish, self._hosts[entry][0]) for entry, wish in plan.change)
        yield from (self._addition(wish, None) for wish in plan.add)


class _Network:
    def __init__(self, uri: str, name: str) -> None:
        self.uri, self.name = uri.strip(), name.strip()

    def _virsh(self, command: str, *arguments: str) -> str:
        return run_tool(["virsh", "--quiet", f"--connect={self.uri}", command, f"--network={self.name}", *arguments])

    def definitions(self) -> list[_Definition]:
        facts = dict(line.split()[:2] for line in self._virsh("net-info").splitlines() if line.split()[1:])
        wanted = [("--live", [], facts["Active:"]), ("--config", ["--inactive"], facts["Persistent:"])]
        return [_Definition(self._virsh("net-dumpxml", *how), scope) for scope, how, has in wanted if has == "yes"]

    def _take(self, step: _Step) -> None:
        self._virsh(
            "net-update", step.verb, "ip-dhcp-host", step.xml, f"--parent-index={step.parent_index}", step.scope
        )

    def take_all(self, steps: Sequence[_Step]) -> None:
        for count, step in enumerate(steps):
            try:
                self._take(step)
            except GpuFleetError as error:
                try:
                    for done in reversed(steps[:count]):
                        self._take(done.reversed())
                except GpuFleetError as second:
                    raise GpuFleetError(f"{error} The earlier changes could not be undone: {second}") from None
                raise GpuFleetError(f"{error} The earlier changes were undone.") from None


def update_network(params: dict[str, Any], options: Options) -> dict[str, Any]:
    """The module libvirt_dhcp_hosts."""
    wishes, network = read_wishes(params["hosts"]), _Network(params["uri"], params["network"])
    definitions = network.definitions()
    refused: dict[str, str] = {}
    for definition in definitions:
        refused.update(definition.plan(wishes, options.replace, refused).refused)
    listed = options.refusals(refused)
    plans = [definition.plan(wishes, options.replace, refused) for definition in definitions]
    steps = [step for definition, plan in zip(definitions, plans) for step in definition.steps(plan)]
    if not options.check_mode:
        network.take_all(steps)
    lines = dict.fromkeys(f"{'+' if step.verb == 'add' else '-'}{step.xml}\n" for step in steps)
    summaries = [plan.summary() for plan in plans]
    return {
        "changed": bool(steps),
        **{key: list(dict.fromkeys(name for each in summaries for name in each[key])) for key in summaries[0]},
        "refused": listed,
        "warnings": list(dict.fromkeys(warning for plan in plans for warning in plan.warnings)),
        **({"diff": {"prepared": "".join(lines)}} if options.diff and steps else {}),
    }
