"""One suite for every provider, through the roles. The servers are asked as a node would ask them."""

import re
from dataclasses import dataclass
from typing import Any

import pytest

from lab import site
from lab.servers import freeipa, libvirt_network
from lab.servers.bind import Bind, DynamicBind
from lab.servers.dhcp_client import request_lease
from lab.servers.dhcpd import Dhcpd, existing_mac
from lab.servers.dnsmasq import Dnsmasq
from lab.servers.kea import Kea
from tests.support.running import run_playbook

ROLES = ("dns_records", "dhcp_reservations")
PROVIDERS = {
    "bind+isc": (Bind, Dhcpd),
    "nsupdate+kea": (DynamicBind, Kea),
    "dnsmasq": (Dnsmasq, Dnsmasq),
    "freeipa+libvirt": (freeipa.FreeIpa, libvirt_network.LibvirtNetwork),
}
ONE_QUICK_THE_REST_DEEP = [
    pytest.param(name, marks=() if name == "bind+isc" else pytest.mark.deep) for name in PROVIDERS
]
TAKEN = site.EXISTING_NODES["compute-0"]


def fqdn(number):
    return f"gpu-{number}.{site.CLUSTER_DOMAIN}"


def mac(number):
    return f"52:54:00:ab:cd:0{number}"


def node(number, ip=None, **more):
    variables = {"ip": ip or f"192.0.2.3{number}", "mac": mac(number), "hypervisor": "ns1", "gpus": {"model": "T4"}}
    return {fqdn(number): {f"gpu_node_{name}": value for name, value in (variables | more).items()}}


@dataclass
class Site:
    sandbox: Any
    dns: Any
    dhcp: Any

    def run(self, nodes, *options, entry="main", **variables):
        settings = {f"{role}_host": "ns1" for role in ROLES} | self.dns.role_vars() | self.dhcp.role_vars() | variables
        gone = {"ansible_connection": "ssh", "ansible_host": "127.0.0.1", "ansible_ssh_executable": self.failing_ssh()}
        inventory = {
            "all": {"hosts": {"ns1": self.dns.host_vars(), "gone": gone}},
            "gpu_nodes": {"hosts": nodes, "vars": settings},
        }
        tasks = [
            {"import_role": {"name": f"gpufleet.openshift.{role}", "tasks_from": entry}, "tags": role} for role in ROLES
        ]
        play = {"hosts": "gpu_nodes", "gather_facts": False, "tasks": tasks}
        environment = self.dns.environment() if isinstance(self.dns, freeipa.FreeIpa) else {}
        return run_playbook([play], inventory, *options, env=environment)

    def failing_ssh(self):
        self.sandbox.write_program("no-ssh", ["sh", "-c", "echo No route to host >&2; exit 255"])
        return str(self.sandbox.folder / "bin/no-ssh")

    def boot(self, number):
        """The address and the name that the node ends up with."""
        bridge = libvirt_network.BRIDGE if isinstance(self.dhcp, libvirt_network.LibvirtNetwork) else site.BRIDGE
        lease = request_lease(self.sandbox, mac(number), bridge, seconds=30)
        return lease.ip, lease.host_name or "".join(self.dns.query(lease.ip, "PTR"))

    def records(self, number, ip=None):
        return self.dns.query(fqdn(number), "A"), self.dns.query(ip or f"192.0.2.3{number}", "PTR")

    def texts(self):
        """Of the files that are kept by hand, without serials."""
        files = self.dhcp.files() + (self.dns.files() if type(self.dns) is Bind else [])
        return [re.sub(r"\d+\t; serial", "", file.read_text()) for file in files]


def start(sandbox, dns_class, dhcp_class):
    dns, dhcp = dns_class(sandbox), dhcp_class(sandbox)
    dns.start()
    if dhcp_class is not dns_class:
        dhcp.start()
    return Site(sandbox, dns, dhcp)


@pytest.fixture(params=PROVIDERS)
def servers(request, sandbox):
    return start(sandbox, *PROVIDERS[request.param])


def failed_hosts(run):
    return re.findall(r"^(\S+) +: ok=.* failed=[1-9]", run.output, re.M)


def said(run):
    return " ".join(run.output.split())


@pytest.mark.parametrize("servers", ONE_QUICK_THE_REST_DEEP, indirect=True)
def test_nodes_are_added_and_removed_and_a_conflict_stops_only_its_node(servers):
    originals, nodes = servers.texts(), node(1) | node(2, name="gpu-2")

    added = servers.run(node(3, TAKEN) | nodes, "-vvv", "--diff")
    assert failed_hosts(added) == [fqdn(3)], added.output
    assert f"the address is taken by compute-0.{site.CLUSTER_DOMAIN}" in said(added)
    for name, value in servers.dns.role_vars().items():
        assert not name.endswith(("secret", "password")) or value not in said(added)
    assert [servers.records(n) for n in (1, 2)] == [([f"192.0.2.3{n}"], [fqdn(n)]) for n in (1, 2)]
    assert servers.dns.query(fqdn(3), "A") == []
    assert [servers.boot(1), servers.boot(2)] == [("192.0.2.31", fqdn(1)), ("192.0.2.32", "gpu-2")]

    removed = servers.run(nodes, dns_records_state="absent", dhcp_reservations_state="absent")
    assert removed.returncode == 0, removed.output
    assert servers.texts() == originals
    # dnsmasq answers for a lease until that ends.
    assert isinstance(servers.dns, Dnsmasq) or servers.records(1) == ([], [])


@pytest.mark.deep
def test_a_plan_changes_nothing_a_second_run_neither_and_a_move_needs_replace(servers):
    originals = servers.texts()
    plan = servers.run(node(1), "--check", "--diff")
    assert plan.returncode == 0 and plan.changed >= 2, plan.output
    look = servers.run(node(1), entry="preflight")
    assert (look.returncode, look.changed) == (0, 0), look.output
    assert servers.texts() == originals and servers.records(1) == ([], [])

    assert servers.run(node(1)).returncode == 0
    again = servers.run(node(1), dns_records_replace="false", dns_records_port="", dhcp_reservations_become="")
    assert (again.returncode, again.changed) == (0, 0), again.output

    moved = node(1, "192.0.2.41")
    assert "the name is taken by" in said(servers.run(moved, entry="preflight"))
    replaced = servers.run(moved, dns_records_replace="true", dhcp_reservations_replace="true")
    assert replaced.returncode == 0, replaced.output
    assert servers.records(1, "192.0.2.41") == (["192.0.2.41"], [fqdn(1)])
    assert servers.dns.query("192.0.2.31", "PTR") == []
    assert servers.boot(1) == ("192.0.2.41", fqdn(1))


@pytest.mark.deep
def test_preflight_names_what_dhcp_would_refuse(servers):
    originals = servers.texts()
    nodes = node(1, mac=existing_mac(TAKEN)) | node(2, "203.0.113.9") | node(3)
    look = servers.run(nodes, "--tags=dhcp_reservations", entry="preflight")
    assert failed_hosts(look) == [fqdn(1), fqdn(2)], look.output
    assert f"the MAC {existing_mac(TAKEN)} is taken by compute-0" in said(look) and "outside every subnet" in said(look)
    assert look.changed == 0 and servers.texts() == originals


def test_another_teams_servers_get_a_request_and_are_then_verified(sandbox):
    servers = start(sandbox, DynamicBind, Dhcpd)
    external = {f"{role}_provider": "external" for role in ROLES} | {"dns_records_timeout": "1"}
    servers.dns.update(f"update add {fqdn(1)} 60 A 192.0.2.31")
    servers.dns.update(f"update add 31.2.0.192.in-addr.arpa 60 PTR {fqdn(1)}.")
    run = servers.run(node(1) | node(2), **external)
    assert failed_hosts(run) == [fqdn(2)] and run.changed == 0, run.output
    assert f"add {fqdn(2)}. IN A 192.0.2.32" in said(run) and f"add {fqdn(1)}" not in said(run)
    assert f"answers NXDOMAIN for {fqdn(2)} A" in said(run)
    assert f"{mac(1)} 192.0.2.31 {fqdn(1)}" in said(run)


def test_an_unreachable_server_stops_only_its_nodes(sandbox):
    servers, stranded = start(sandbox, Bind, Dhcpd), node(1)
    stranded[fqdn(1)]["dns_records_host"] = "gone"
    run = servers.run(stranded | node(2), "--tags=dns_records")
    assert failed_hosts(run) == [fqdn(1)] and "On gone: It is unreachable" in said(run), run.output
    assert servers.records(2) == (["192.0.2.32"], [fqdn(2)])


@pytest.mark.deep
@pytest.mark.parametrize(
    ("provider", "wrong", "error"),
    [
        ("nsupdate+kea", {"dns_records_key_secret": "d3Jvbmcgc2VjcmV0"}, "TSIG update error"),
        ("freeipa+libvirt", {"dns_records_ipa_password": "wrong-password"}, "401"),
        ("bind+isc", {"dns_records_host": ""}, "set dns_records_host"),
        ("bind+isc", {"dhcp_reservations_service": "isc-dhcp-server"}, "isc-dhcp-server is not running"),
    ],
)
def test_preflight_finds_a_wrong_setting(sandbox, provider, wrong, error):
    look = start(sandbox, *PROVIDERS[provider]).run(node(1), entry="preflight", **wrong)
    assert failed_hosts(look) == [fqdn(1)] and error in said(look), look.output


@pytest.mark.deep
def test_an_ipv6_node_gets_its_aaaa_record_and_dhcp_says_why_not(servers):
    run = servers.run(node(1, "2001:DB8:0::31"), dns_records_reverse="false")
    assert servers.dns.query(fqdn(1), "AAAA") == ["2001:db8::31"], run.output
    assert failed_hosts(run) == [fqdn(1)] and "DHCPv6 knows clients by DUID" in said(run)
