"""Host records in the files of dnsmasq."""

from __future__ import annotations

import contextlib
import ipaddress
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...errors import GpuFleetError
from ..dnsmasq_files import DnsmasqFiles, Line
from ..options import Options
from ..service import Deployment, Service
from ..source import Edit
from ..storage import locked
from ..workspace import Workspace
from .names import parent, reverse_name
from .plan import ADDRESS_TYPES, Plan, RecordSpec, address_type, make_plan
from .query import NameServer
from .request import read_specs


class LineRecord(NamedTuple):
    name: str
    type: str
    value: str
    line: Line
    obstacle: str | None

    @property
    def place(self) -> str:
        return self.line.place


def _address(text: str) -> str | None:
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(text)) if "%" not in text else None
    return None


def _facts_of(line: Line, domain: str) -> Iterator[tuple[str, str, str]]:
    """`domain` is what expand-hosts adds to the short names of hosts tables."""
    values = ",".join(line.values).split("/") if line.option == "address" else line.values
    words = [value.lower().strip(" .") for value in values if value.strip(" .")]
    addresses = list(filter(None, map(_address, words)))
    names = [word for word in words if not _address(word) and not word.isdigit()]
    if line.option == "ptr-record" and names[1:]:
        yield names[0], "PTR", names[1]
    elif line.option == "cname":
        yield from ((alias, "CNAME", names[-1]) for alias in names[:-1])
    elif line.option in ("address", "host-record", "hosts") and names:
        if line.option == "hosts" and domain:
            names = [name if "." in name else f"{name}.{domain}" for name in names]
        # The short alias in "gpu-1.example.com gpu-1" is the same host.
        names = [name for name in dict.fromkeys(names) if not any(other.startswith(f"{name}.") for other in names[:2])]
        for address in addresses:
            yield from ((name, address_type(address), address) for name in names)
            if line.option != "address":
                yield reverse_name(address), "PTR", names[0]


class DnsmasqRecords:
    def __init__(self, workspace: Workspace, path: str) -> None:
        self.files = files = DnsmasqFiles(workspace, path)
        domains = [line.values[0].lower() for line in files.all("domain") if len(line.values) == 1]
        domain = domains[-1] if domains and files.all("expand-hosts") else ""
        self.records: list[LineRecord] = []
        self._by_name, self._by_address = defaultdict(list), defaultdict(list)
        for line in files.lines:
            facts = list(_facts_of(line, domain))
            is_shared = sum(kind != "PTR" for _, kind, _ in facts) > 1
            for fact in facts:
                record = LineRecord(*fact, line, "its line gives other names or addresses too" if is_shared else None)
                self.records.append(record)
                self._by_name[record.name].append(record)
                self._by_address[record.value].append(record)

    def owner_of(self, spec: RecordSpec) -> str:
        return spec.name

    def records_at(self, name: str) -> list[LineRecord]:
        return self._by_name.get(name, [])

    def records_with_address(self, spec: RecordSpec) -> list[LineRecord]:
        return [record for record in self._by_address.get(spec.value, []) if record.name != spec.name.partition(".")[0]]

    def listener(self) -> tuple[str, int]:
        addresses = [value for line in self.files.all("listen-address") for value in line.values if _address(value)]
        ports = [int(value) for line in self.files.all("port") for value in line.values if value.isdecimal()]
        if ports[-1:] == [0]:
            raise GpuFleetError(f"This dnsmasq serves no DNS: {self.files.all('port')[-1].place} says port=0.")
        return addresses[0] if addresses else "127.0.0.1", ports[-1] if ports else 53

    def _peer(self, spec: RecordSpec) -> Line | None:
        """The last host of its domain, else of any. An address= without a PTR is a wildcard rather than a host."""
        pointed_at = {record.value for record in self.records if record.type == "PTR"}
        hosts = [
            r
            for r in self.records
            if r.type in ADDRESS_TYPES and r.name in pointed_at and self.files.is_writable(r.line)
        ]
        related = [record for record in hosts if parent(record.name) == parent(spec.name)] or hosts
        return related[-1].line if related else None

    def _additions(self, specs: Sequence[RecordSpec]) -> Iterator[Edit]:
        pointers = {(spec.name, spec.value): spec for spec in specs if spec.type == "PTR"}
        for spec in specs:
            if spec.type == "PTR":
                continue
            peer, key = self._peer(spec), (reverse_name(spec.value), spec.name)
            # Hosts tables and host-record make the PTR themselves, so they serve only where it is wanted.
            if not pointers.pop(key, None):
                yield self.files.at_end([f"address=/{spec.name}/{spec.value}"])
            elif not peer:
                yield self.files.at_end([f"host-record={spec.name},{spec.value}"])
            elif peer.option == "address":
                own_pointers = (line for line in self.files.all("ptr-record") if line.source is peer.source)
                below = next((line for line in own_pointers if peer.source.line_end(peer.end) == line.start), peer)
                yield below.followed_by(
                    [peer.like_this([f"/{spec.name}/{spec.value}"]), below.like_this(key, "ptr-record")]
                )
            else:
                values = [spec.value, spec.name] if peer.option == "hosts" else [spec.name, spec.value]
                yield peer.followed_by([peer.like_this(values)])
        for name, value in pointers:
            yield self.files.at_end([f"ptr-record={name},{value}"])

    def edits(self, plan: Plan[LineRecord]) -> list[Edit]:
        """Where a line gives both an address and its PTR and only one shall go, the other is written anew."""
        to_remove = dict.fromkeys(record.line for record in plan.remove)
        survivors = [RecordSpec(*r[:3]) for r in self.records if r.line in to_remove and r not in plan.remove]
        return [*(line.removal() for line in to_remove), *self._additions([*survivors, *plan.add])]

    def facts(self) -> Counter[tuple[str, str, str]]:
        return Counter(record[:3] for record in self.records)


def update_dnsmasq(params: dict[str, Any], options: Options) -> dict[str, Any]:
    """The module dnsmasq_records."""
    specs, service, path = read_specs(params["records"]), Service.of(params), os.path.abspath(params["path"])
    with locked([path], options.lock_timeout):
        workspace = Workspace()
        before = DnsmasqRecords(workspace, path)
        if before.files.is_bare_hosts_file:
            raise GpuFleetError(f"{path} holds DHCP hosts only. Name the main configuration file of dnsmasq.")
        server = NameServer.of(params, *before.listener())
        plan = make_plan(specs, before, options.replace)
        refused = options.refusals(plan.refused)
        workspace.apply(before.edits(plan))
        intended = before.facts() - Counter(r[:3] for r in plan.remove) + Counter(spec[:3] for spec in plan.add)
        if DnsmasqRecords(workspace, path).facts() != intended:
            raise GpuFleetError(f"The records cannot be edited in {path} without changing others. Do it by hand.")
        # A removed name may still be answered, from a lease or by an upstream server.
        present = [spec for spec in plan.expected if spec.present]
        deployment = Deployment(
            workspace, path, before.files.checker, service, options, lambda: server.confirm(present)
        )
        if service and present and not Deployment.is_unfinished(path):
            service.require_running()
            deployment.is_stale = any(map(server.mismatch, present))
        return {**deployment.run(plan.warnings), **plan.summary(), "refused": refused}
