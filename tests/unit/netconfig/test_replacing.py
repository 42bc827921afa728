"""What `replace` deletes is said beforehand, and some records it never deletes."""

import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.network.dns.dnsmasq import update_dnsmasq
from tests.unit.netconfig.helpers import (
    NODE,
    NODE_IP,
    QUERY,
    SERVICE,
    both_ways,
    call,
    contents,
    dhcp_hosts,
    host,
    record,
    write,
    zone_records,
)

TOP = "$TTL 3600\n@ SOA ns.example.net. admin.example.net. 1 3600 600 86400 300\n@ NS ns.example.net.\n"
POINTER = [record(NODE_IP, "PTR", NODE)]


def pointers(*names, octet=31):
    return "".join(f"{octet} PTR {name}.example.com.\n" for name in names)


@pytest.fixture
def update(tmp_path):
    def run(records, forward="", reverse="", **settings):
        write(tmp_path, {"f": TOP + forward, "r": TOP + reverse})
        origins = {"f": "example.com", "r": "2.0.192.in-addr.arpa"}
        zones = [{"path": str(tmp_path / name), "origin": origin} for name, origin in origins.items()]
        return zone_records(None, records, zones=zones, on_conflict="skip", **settings)

    return run


def reason(result):
    assert not result["changed"]
    [refused] = result["refused"]
    return refused["reason"]


def test_a_refusal_lists_all_that_replace_then_deletes(update):
    zones = {
        "forward": "gpu-1.ocp4 A 192.0.2.8\ngpu-1.ocp4 A 192.0.2.9\n",
        "reverse": pointers("gpu-1.ocp4", octet=9) + pointers("old", "older"),
    }
    listed = reason(update(both_ways(), **zones)).partition("which deletes")[2]
    removed = update(both_ways(), **zones, replace=True)["removed"]
    assert len(removed) == 5 == listed.count("line ")
    assert all("{name} {type} {value} ".format(**each) in listed for each in removed)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("own", ["api.ocp4", "API-INT.ocp4", "*.apps.ocp4", "console.apps.ocp4"])
def test_the_clusters_pointers_stay_and_replace_is_not_advised(update, own, replace):
    said = reason(update(POINTER, reverse=pointers("ns", own, "ntp"), replace=replace))
    assert all(f"PTR {name}.example.com" in said for name in ("ns", own.lower(), "ntp")) and "set replace" not in said


@pytest.mark.parametrize(
    "wish",
    [
        record("api.ocp4.example.com", value="192.0.2.77"),
        record("api.ocp4.example.com", value="", state="absent"),
        record(NODE_IP, "PTR", "", "absent"),
    ],
)
def test_no_request_deletes_the_clusters_names(update, wish):
    said = reason(update([wish], f"api.ocp4 A {NODE_IP}\n", pointers("api.ocp4"), replace=True))
    assert "cluster's own name" in said


def test_the_pointer_of_a_host_that_still_has_the_address_stays(update):
    zones = {"forward": f"compute-0.ocp4 A {NODE_IP}\n", "reverse": pointers("compute-0.ocp4")}
    assert "still has that address" in reason(update(POINTER, **zones, replace=True))
    leaving = both_ways("compute-0.ocp4.example.com", state="absent")[:1]
    assert update(leaving + POINTER, **zones, replace=True)["refused"] == []


def test_beside_the_nodes_own_pointer_only_stale_ones_go(update):
    result = update(POINTER, reverse=pointers("gpu-1.ocp4", "api.ocp4", "old"), replace=True)
    assert [each["value"] for each in result["removed"]] == ["old.example.com"]
    assert "api.ocp4" in result["warnings"][0]


@pytest.mark.parametrize(
    ("line", "wished"),
    [
        (f"host-record=api.ocp4.example.com,{NODE_IP}", POINTER),
        ("address=/apps.ocp4.example.com/192.0.2.5", [record("apps.ocp4.example.com")]),
    ],
)
def test_dnsmasq_keeps_the_clusters_names(tmp_path, line, wished):
    path = write(tmp_path, {"conf": f"no-hosts\n{line}\n"})
    with pytest.raises(GpuFleetError, match="cluster's own name"):
        call(update_dnsmasq, {"path": path, "records": wished} | QUERY | SERVICE, {"replace": True})
    assert line in contents(tmp_path)["conf"]


def test_dhcp_lists_each_entry_that_replace_removes_and_keeps_the_clusters(tmp_path):
    entries = [("52:54:00:00:00:01", "gpu-1", 8), ("52:54:00:00:00:02", "gpu-1", 9), ("52:54:00:00:00:03", "api", 5)]
    lines = [f"dhcp-host={mac},{name},192.0.2.{octet}\n" for mac, name, octet in entries]
    path = write(tmp_path, {"conf": "dhcp-range=192.0.2.0,static\n" + "".join(lines)})
    with pytest.raises(GpuFleetError, match=r"192\.0\.2\.8.*192\.0\.2\.9.*Set replace"):
        dhcp_hosts(path, "dnsmasq", [host(state="absent")])
    for state in ("present", "absent"):
        with pytest.raises(GpuFleetError, match="cluster's own name"):
            dhcp_hosts(path, "dnsmasq", [host("api.ocp4.example.com", state=state)], replace=True)


def test_a_replacement_names_all_that_it_deletes(update):
    zones = {"forward": "gpu-1.ocp4 A 192.0.2.8\n", "reverse": pointers("ns", "ntp") + pointers("gpu-1.ocp4", octet=8)}
    result = update(both_ways(), **zones, replace=True)
    assert len(result["removed"]) == 4
    assert all("{name} {type} {value} ".format(**each) in " ".join(result["warnings"]) for each in result["removed"])


def test_a_replacement_in_dnsmasq_names_all_that_it_deletes(tmp_path):
    lines = "".join(f"ptr-record=31.2.0.192.in-addr.arpa,{name}.example.com\n" for name in ("ns", "ntp"))
    path = write(tmp_path, {"conf": f"no-hosts\n{lines}"})
    [said] = call(update_dnsmasq, {"path": path, "records": POINTER} | QUERY | SERVICE, {"replace": True})["warnings"]
    assert "PTR ns.example.com" in said and "PTR ntp.example.com" in said
