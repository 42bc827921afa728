"""dhcp_hosts and its kin against running servers."""

import pytest

from lab import site
from lab.servers import libvirt_network
from lab.servers.bind import Bind
from lab.servers.dhcp_client import request_lease
from lab.servers.dhcpd import Dhcpd, existing_mac
from lab.servers.dnsmasq import Dnsmasq
from lab.servers.kea import Kea
from tests.support.running import failure_of, run_module, succeeds
from tests.unit.netconfig.helpers import NODE, NODE_IP, NODE_MAC, both_ways, host

SERVERS = {Dhcpd: ("isc", "dhcpd"), Kea: ("kea", "kea-dhcp4"), Dnsmasq: ("dnsmasq", "dnsmasq")}


def reserve(server, hosts=None, check=False, **more):
    file_format, service = SERVERS[type(server)]
    arguments = {"path": server.config, "format": file_format, "service": service, "hosts": hosts or [host()]}
    return run_module("dhcp_hosts", arguments | more, check=check, sandbox=server.sandbox)


def lease(server, mac=NODE_MAC):
    return request_lease(server.sandbox, mac, seconds=30)


@pytest.fixture
def dhcpd(sandbox):
    server = Dhcpd(sandbox)
    server.start()
    return server


def test_a_server_that_does_not_stay_up_gets_its_old_file_back(dhcpd):
    before = dhcpd.config.read_text()
    picky = [
        "sh",
        "-c",
        f"grep -q gpu-1 {dhcpd.config} || exec systemctl restart dhcpd; kill {dhcpd.sandbox.pid('dhcpd')}",
    ]
    assert "the server runs with the old files" in failure_of(reserve(dhcpd, restart_command=picky))
    assert dhcpd.config.read_text() == before and lease(dhcpd).ip != NODE_IP


def test_a_run_killed_before_its_restart_is_finished_by_the_next(dhcpd):
    with pytest.raises(AssertionError, match="crashed"):
        reserve(dhcpd, restart_command=["sh", "-c", "kill -KILL $PPID"])
    assert "gpu-1" in dhcpd.config.read_text() and succeeds(reserve(dhcpd, check=True))["changed"]
    assert succeeds(reserve(dhcpd))["changed"] and lease(dhcpd).ip == NODE_IP
    assert not any(succeeds(reserve(dhcpd, check=check))["changed"] for check in (True, False))


def test_a_stopped_server_is_not_started(dhcpd):
    dhcpd.sandbox.stop("dhcpd")
    assert "dhcpd is not running" in failure_of(reserve(dhcpd))
    assert "gpu-1" not in dhcpd.config.read_text() and not dhcpd.sandbox.pid("dhcpd")


def test_the_resolver_that_dhcp_hands_out_must_not_call_the_address_otherwise(dhcpd):
    Bind(dhcpd.sandbox).start()
    assert f"calls {site.API} api" in failure_of(reserve(dhcpd, [host(ip=site.API)], ask_dns=True))
    # Only DNS knows that the API's address is in use.
    dhcpd.config.write_text(dhcpd.config.read_text().replace("  range ", "  range 192.0.2.6 192.0.2.9;\n  range "))
    assert "knows: 192.0.2.4, 192.0.2.3, " in failure_of(reserve(dhcpd, [host(ip="192.0.2.6")], ask_dns=True))
    # The plan of a new host is silent, since its records may be planned too. One that changes nothing is not.
    assert not succeeds(reserve(dhcpd, check=True, ask_dns=True)).get("warnings")
    for check in (False, True):
        result = succeeds(reserve(dhcpd, check=check, ask_dns=True, service=None))
        assert f"has no address for {NODE}" in str(result.get("warnings"))
    dhcpd.sandbox.stop("named")
    assert "is unknown" in str(succeeds(reserve(dhcpd, ask_dns=True, service=None))["warnings"])


def test_keas_suffix_is_reckoned_with(sandbox):
    kea = Kea(sandbox)
    kea.start()
    suffix = f'"id": 1, "ddns-qualifying-suffix": "{site.CLUSTER_DOMAIN}",'
    kea.config.write_text(kea.config.read_text().replace('"id": 1,', suffix))
    assert "would not be called gpu-1." in failure_of(reserve(kea, [host(host_name="gpu-1")]))
    known = host(f"compute-0.{site.CLUSTER_DOMAIN}", existing_mac("192.0.2.20"), "192.0.2.20")
    assert succeeds(reserve(kea, [host(host_name=NODE), known]))["added"] == [NODE]
    assert [lease(kea, mac).host_name for mac in (NODE_MAC, known["mac"])] == [NODE, known["name"]]


def test_dnsmasq_records_that_are_not_served_are_undone(sandbox):
    dnsmasq = Dnsmasq(sandbox)
    dnsmasq.start()
    before = [file.read_text() for file in dnsmasq.files()]
    arguments = {"path": dnsmasq.config, "records": both_ways(), "restart_command": ["true"], "wait_timeout": 1}
    assert "live query fails" in failure_of(run_module("dnsmasq_records", arguments, sandbox=sandbox))
    assert [file.read_text() for file in dnsmasq.files()] == before

    # Records that are in the files but not served need only the restart.
    succeeds(run_module("dnsmasq_records", arguments | {"restart_command": None}, sandbox=sandbox))
    restart = {"restart_command": "systemctl restart dnsmasq", "wait_timeout": 30}
    for check in (True, False):
        assert succeeds(run_module("dnsmasq_records", arguments | restart, check=check, sandbox=sandbox))["changed"]
    assert dnsmasq.query(NODE_IP, "PTR") == [NODE]


def test_a_libvirt_network_is_made_whole_both_running_and_saved(sandbox):
    network = libvirt_network.LibvirtNetwork(sandbox)
    network.start()
    entry = f"<host mac='{NODE_MAC}' name='{NODE}' ip='{NODE_IP}'/>"
    network.virsh("net-update", libvirt_network.NAME, "add", "ip-dhcp-host", entry, "--live")
    arguments = {"uri": libvirt_network.URI, "network": libvirt_network.NAME, "hosts": [host()]}
    for check in (True, False):
        assert succeeds(run_module("libvirt_dhcp_hosts", arguments, check=check, sandbox=sandbox))["changed"]
    assert [file.read_text().count(NODE_MAC) for file in network.files()] == [1, 1]
    assert "Network not found" in failure_of(
        run_module("libvirt_dhcp_hosts", arguments | {"network": "x"}, sandbox=sandbox)
    )
