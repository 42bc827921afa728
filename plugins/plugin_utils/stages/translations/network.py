"""What the results of DNS and DHCP mean for each node."""

from __future__ import annotations

from ....module_utils.network.dns.names import reverse_name
from ..call import Call
from ..outcome import Entry, Outcome, Result, each_node
from ..records import Node
from .registry import translates


def _refuse(node: Node, entry: Entry, result: Result) -> None:
    if reasons := [refusal["reason"] for refusal in result["refused"] if refusal["name"] == node["fqdn"]]:
        entry.fail(" ".join(reasons))


@translates("zone_records", "dnsmasq_records", "dns_records_info")
def _dns(call: Call, result: Result, outcome: Outcome) -> None:
    for node, entry, _ in each_node(call, outcome):
        fqdn = node["fqdn"]
        # A stale PTR that is replaced names neither the node nor its address. Under RFC 2317 its own name differs too.
        names = {fqdn, reverse_name(node["ip"]), *(r["name"] for r in result.get("added", ()) if r["value"] == fqdn)}
        entry.changes = [
            f"{verb} {record['type']} record {record['name']}: {record['value']}"
            for verb, key in (("add", "added"), ("remove", "removed"))
            for record in result.get(key, ())
            if record["name"].rstrip(".") in names or record["value"].rstrip(".") in (fqdn, node["ip"])
        ]
        entry.changes += [own for own in result.get("requests", ()) if any(f" {name}." in own for name in names)]
        _refuse(node, entry, result)
        entry.details["unreachable"] = result.get("answered") is False
    if call.provider and call.provider.only_asks and result["requests"] and not call.item["quiet"]:
        outcome.notes = ["Ask the DNS server's owner for this:", *result["requests"]]


@translates("dhcp_hosts", "libvirt_dhcp_hosts")
def _dhcp(call: Call, result: Result, outcome: Outcome) -> None:
    for node, entry, _ in each_node(call, outcome):
        if node["fqdn"] in [*result.get("added", ()), *result.get("replaced", ())]:
            entry.changes = [f"reserve {node['ip']} for {node['mac']}"]
        elif node["fqdn"] in result.get("removed", ()):
            entry.changes = [f"remove the reservation of {node['ip']}"]
        _refuse(node, entry, result)
