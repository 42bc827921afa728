"""Plans from a server's answers, for the providers whose files we cannot see."""

from __future__ import annotations

import contextlib
import re
import secrets
from collections import defaultdict
from typing import Any, NamedTuple

from ...errors import GpuFleetError
from ..options import Options, given
from ..source import to_text
from ..workspace import read_bytes
from .names import is_clusters_own, lineage, parent, relative, reverse_name
from .plan import ADDRESS_TYPES, Plan, RecordSpec, make_plan
from .query import NameServer, Reply
from .request import read_specs


class LiveRecord(NamedTuple):
    name: str
    type: str
    value: str
    place: str
    obstacle: str | None = None


class LiveRecords:
    def __init__(self, server: NameServer, for_update: bool) -> None:
        """`for_update`: the server must have authority, since changes will be sent to it."""
        self.server, self.for_update = server, for_update
        self._replies: dict[tuple[str, str], Reply] = {}
        self._pointer_owners: set[str] = set()
        self.no_answer: GpuFleetError | None = None

    def _ask(self, name: str, kind: str) -> Reply:
        if self.no_answer:
            raise self.no_answer
        if (name, kind) not in self._replies:
            try:
                self._replies[name, kind] = self.server.ask(name, kind)
            except GpuFleetError as error:
                self.no_answer = error
                raise
        return self._replies[name, kind]

    def zone_of(self, name: str) -> str:
        """By asking for the SOA of each domain above it: guessing picks the parent of a reverse zone."""
        for domain in lineage(name):
            reply = self._ask(domain, "SOA")
            if reply.is_authoritative and any(answer[:2] == (domain, "SOA") for answer in reply.answers):
                return domain
            if not reply.is_authoritative and reply.status == "NOERROR" and not reply.values("CNAME"):
                break
        raise GpuFleetError(f"{name} is outside every zone that {self.server} has authority for.")

    def owner_of(self, spec: RecordSpec) -> str:
        name = spec.name
        if spec.type == "PTR":
            aliases = {answer.name: answer.value for answer in self._ask(name, "PTR").answers if answer.type == "CNAME"}
            while name in aliases:
                name = aliases.pop(name)
            self._pointer_owners.add(name)
        if self.for_update:
            self.zone_of(name)
        return name

    def _answers(self, name: str, kind: str) -> set[tuple[str, str]]:
        reply = self._ask(name, kind)
        if reply.status not in ("NOERROR", "NXDOMAIN"):
            raise GpuFleetError(f"{self.server} answers {reply.status} for {name} {kind}, so what it has is unknown.")
        return {(answer.type, answer.value) for answer in reply.answers if answer.name == name}

    def records_at(self, name: str) -> list[LiveRecord]:
        """Leaves out answers that random names beside and below it get too, since those come from a wildcard."""
        kinds = ("PTR",) if name in self._pointer_owners else ADDRESS_TYPES
        found = {answer for kind in kinds for answer in self._answers(name, kind)}
        # An update would overwrite a record that merely equals the wildcard's. No wildcard reaches below a name that
        # exists (RFC 4592), which tells the two apart.
        if found and not is_clusters_own(name):
            probes = [f"probe-{secrets.token_hex(6)}.{domain}" for domain in (parent(name), name)]
            with contextlib.suppress(GpuFleetError):
                if all(found == {answer for kind in kinds for answer in self._answers(p, kind)} for p in probes):
                    return []
        return [LiveRecord(name, kind, value, f"as {self.server} answers") for kind, value in sorted(found)]

    def records_with_address(self, spec: RecordSpec) -> list[LiveRecord]:
        """As far as the address's PTRs reveal them."""
        holders = []
        for name in self._ask(reverse_name(spec.value), "PTR").values("PTR"):
            if name != spec.name and spec.value in self._ask(name, spec.type).values(spec.type):
                holders.append(LiveRecord(name, spec.type, spec.value, f"as {self.server} answers"))
        return holders

    def updates(self, plan: Plan[LiveRecord]) -> list[dict[str, Any]]:
        """One for each name and type, with all its values, as the modules nsupdate and ipa_dnsrecord want them."""
        added, removed, hosts = defaultdict(list), defaultdict(list), {}
        for record in plan.remove:
            removed[record.name, record.type].append(record.value)
            hosts[record.name, record.type] = RecordSpec(*record[:3]).host
        for spec in plan.add:
            added[spec.name, spec.type].append(spec.value)
            hosts[spec.name, spec.type] = spec.host
        updates = []
        for (name, kind), host in hosts.items():
            old = [record.value for record in self.records_at(name) if record.type == kind]
            values = [value for value in old if value not in removed[name, kind]] + added[name, kind]
            zone = self.zone_of(name)
            updates.append(
                {
                    "host": host,
                    "zone": zone,
                    "record": relative(name, zone),
                    "type": kind,
                    "data": [f"{value}." if kind == "PTR" else value for value in values or old],
                    "state": "present" if values else "absent",
                }
            )
        return updates


def _system_resolver() -> str:
    with contextlib.suppress(GpuFleetError):
        if found := re.search(r"^nameserver[ \t]+(\S+)", to_text(read_bytes("/etc/resolv.conf")), re.MULTILINE):
            return found[1]
    return "127.0.0.1"


def _request(verb: str, name: str, kind: str, value: str) -> str:
    return f"{verb} {name}. IN {kind} {value}{'.' if kind == 'PTR' else ''}"


def inspect_records(params: dict[str, Any]) -> dict[str, Any]:
    """The module dns_records_info."""
    server = NameServer.of(params, "" if given(params["server"]) else _system_resolver())
    source = LiveRecords(server, params["for_update"])
    plan = make_plan(read_specs(params["records"]), source, params["replace"])
    if params["wait"]:
        for spec, problem in server.unmet(plan.expected).items():
            plan.refused[spec.host] = f"{plan.refused.get(spec.host, '')} {problem}".strip()
    return {
        "refused": Options(on_conflict=params["on_conflict"]).refusals(plan.refused),
        "requests": [_request("delete", *r[:3]) for r in plan.remove] + [_request("add", *w[:3]) for w in plan.add],
        "updates": source.updates(plan) if params["for_update"] else [],
        "answered": source.no_answer is None,
        "warnings": plan.warnings,
    }
