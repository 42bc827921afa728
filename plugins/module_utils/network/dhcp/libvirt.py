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
from .model import HostSpec, Pool, Reservation, ServerState, Subnet, known_addresses, known_mac, known_names
from .plan import Plan, make_plan
from .request import read_specs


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
        self.scope, self.existing = scope, ServerState(texts=lambda: [xml])
        self._place = f"libvirt network {root.findtext('name')}"
        self._dns_names = {host.get("ip"): host.findtext("hostname") for host in root.iterfind("dns/host")}
        self._parents: dict[Subnet | None, int] = {}
        self._hosts: dict[Reservation, tuple[ET.Element, int]] = {}
        for index, ip in enumerate(root.iterfind("ip")):
            if known_addresses([ip.get("address", "")]):
                self._read_subnet(ip, index)
        self.existing.reservations = list(self._hosts)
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
        self.existing.subnets.append(subnet)
        self._parents[subnet] = index
        for host in ip.iterfind("dhcp/host"):
            names = known_names([host.get("name") or self._dns_names.get(host.get("ip"))])
            macs, addresses = known_mac(host.get("mac", "")), known_addresses([host.get("ip", "")])
            sent_name = names[0].partition(".")[0] if names else None
            self._hosts[Reservation(names, macs, addresses, sent_name, lambda: self._place)] = host, index

    def plan(self, specs: Sequence[HostSpec], replace: bool, refused: Mapping[str, str]) -> Plan:
        objections = {
            spec.name: f"the {self._place} has a <dns> entry for {spec.ip}, so it would call the host "
            f"{spec.short_name} and not {spec.name}. Use the short name (gpu_node_name), or remove that entry."
            for spec in specs
            if spec.present and spec.needs_fqdn and spec.ip in self._dns_names
        }
        return make_plan([spec for spec in specs if spec.name not in refused], self.existing, replace, objections)

    def _addition(self, spec: HostSpec, old: ET.Element | None) -> _Step:
        host = ET.Element("host") if old is None else copy.deepcopy(old)
        host.attrib = {"mac": spec.mac, **({} if spec.needs_fqdn else {"name": spec.name}), "ip": spec.ip}
        return _Step("add", _xml(host), self._parents[self.existing.subnet_of(spec.ip)], self.scope)

    def steps(self, plan: Plan) -> Iterator[_Step]:
        for entry, _ in [*plan.remove, *plan.change]:
            host, index = self._hosts[entry]
            yield _Step("delete", _xml(host), index, self.scope)
        yield from (self._addition(spec, self._hosts[entry][0]) for entry, spec in plan.change)
        yield from (self._addition(spec, None) for spec in plan.add)


class _Network:
    def __init__(self, uri: str, name: str) -> None:
        self.uri, self.name = uri.strip(), name.strip()

    def _virsh(self, command: str, *arguments: str) -> str:
        return run_tool(["virsh", "--quiet", f"--connect={self.uri}", command, f"--network={self.name}", *arguments])

    def definitions(self) -> list[_Definition]:
        facts = dict(line.split()[:2] for line in self._virsh("net-info").splitlines() if line.split()[1:])
        wanted = [("--live", [], facts["Active:"]), ("--config", ["--inactive"], facts["Persistent:"])]
        return [_Definition(self._virsh("net-dumpxml", *how), scope) for scope, how, has in wanted if has == "yes"]

    def _run_step(self, step: _Step) -> None:
        self._virsh(
            "net-update", step.verb, "ip-dhcp-host", step.xml, f"--parent-index={step.parent_index}", step.scope
        )

    def run_steps(self, steps: Sequence[_Step]) -> None:
        for count, step in enumerate(steps):
            try:
                self._run_step(step)
            except GpuFleetError as error:
                try:
                    for done in reversed(steps[:count]):
                        self._run_step(done.reversed())
                except GpuFleetError as second:
                    raise GpuFleetError(f"{error} The earlier changes could not be undone: {second}") from None
                raise GpuFleetError(f"{error} The earlier changes were undone.") from None


def update_network(params: dict[str, Any], options: Options) -> dict[str, Any]:
    """The module libvirt_dhcp_hosts."""
    specs, network = read_specs(params["hosts"]), _Network(params["uri"], params["network"])
    definitions = network.definitions()
    refused: dict[str, str] = {}
    for definition in definitions:
        refused.update(definition.plan(specs, options.replace, refused).refused)
    listed = options.refusals(refused)
    plans = [definition.plan(specs, options.replace, refused) for definition in definitions]
    steps = [step for definition, plan in zip(definitions, plans) for step in definition.steps(plan)]
    if not options.check_mode:
        network.run_steps(steps)
    lines = dict.fromkeys(f"{'+' if step.verb == 'add' else '-'}{step.xml}\n" for step in steps)
    summaries = [plan.summary() for plan in plans]
    return {
        "changed": bool(steps),
        **{key: list(dict.fromkeys(name for each in summaries for name in each[key])) for key in summaries[0]},
        "refused": listed,
        "warnings": list(dict.fromkeys(warning for plan in plans for warning in plan.warnings)),
        **({"diff": {"prepared": "".join(lines)}} if options.diff and steps else {}),
    }
