import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.network.dns.dnsmasq import update_dnsmasq
from tests.unit.netconfig.dhcp_forms import DNSMASQ, IP
from tests.unit.netconfig.helpers import NODE, NODE_IP, QUERY, SERVICE, both_ways, call, contents, record, write

COMPUTE = "compute-0.ocp4.example.com"
STYLES = {
    "MAC, address, name, tag": f"address = /{NODE}/{NODE_IP}\nptr-record = 31.2.0.192.in-addr.arpa, {NODE}\n",
    "host-record beside a wildcard": f"{IP}\nhost-record={NODE},{NODE_IP}\n",
    "hosts files": f"compute-0\n{NODE_IP}\t{NODE}\n",
}


def dnsmasq_records(path, records, **settings):
    return call(update_dnsmasq, {"path": path, "records": records} | QUERY | SERVICE, settings)


@pytest.mark.parametrize("form", DNSMASQ)
def test_add_then_remove_restores_every_byte(tmp_path, form):
    path, wished = write(tmp_path, DNSMASQ[form]), both_ways() + both_ways("v6.example.com", "2001:db8::31")
    before = contents(tmp_path)
    assert len(dnsmasq_records(path, wished)["added"]) == 4
    assert not dnsmasq_records(path, wished)["changed"]
    dnsmasq_records(path, [each | {"state": "absent"} for each in wished])
    assert contents(tmp_path) == before


@pytest.mark.parametrize("form", STYLES)
def test_each_style_is_understood_and_followed(tmp_path, form):
    path = write(tmp_path, DNSMASQ[form])
    assert not dnsmasq_records(path, both_ways(COMPUTE, IP))["changed"]
    for wished in (both_ways(ip=IP), both_ways(COMPUTE)):
        with pytest.raises(GpuFleetError, match=rf"is taken by {COMPUTE} A {IP} \(.*, line \d+\)"):
            dnsmasq_records(path, wished)
    dnsmasq_records(path, both_ways())
    assert any(STYLES[form] in text for text in contents(tmp_path).values())
    moved = dnsmasq_records(path, both_ways(COMPUTE, "192.0.2.77"), replace=True)
    assert [each["type"] for each in moved["removed"]] == ["A", "PTR"]


def test_a_line_of_two_hosts_is_not_cut_apart(tmp_path):
    path = write(tmp_path, {"conf": f"no-hosts\nhost-record={NODE},api.example.com,{NODE_IP}\n"})
    with pytest.raises(GpuFleetError, match="gives other names"):
        dnsmasq_records(path, both_ways(state="absent"))


def test_the_address_survives_the_removal_of_its_pointer(tmp_path):
    path = write(tmp_path, {"conf": f"no-hosts\nhost-record={NODE},{NODE_IP}\n"})
    dnsmasq_records(path, [record(NODE_IP, "PTR", NODE, "absent")])
    assert path.read_text() == f"no-hosts\naddress=/{NODE}/{NODE_IP}\n"
