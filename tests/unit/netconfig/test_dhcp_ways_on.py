"""Files as sites keep them: hosts inside the range, blank lines between entries, names in place of addresses."""

import re

import pytest

from plugins.module_utils.network.dhcp import advice
from tests.unit.netconfig.dhcp_forms import ENTRY, HOST, IP, LINE, MAC, RANGE, SUBNET, kea, kea_with
from tests.unit.netconfig.helpers import NODE, NODE_IP, NODE_MAC, dhcp_hosts, host, is_accepted, write
from tests.unit.netconfig.test_dhcp_files import TWO, refusal


def subnet(inside, mask="255.255.255.0"):
    return f"subnet 192.0.2.0 netmask {mask} {{\n  {inside}\n}}\n"


def suggested(reason):
    return re.findall(r"192\.0\.2\.\d+", reason.partition("as far as this server knows:")[2].partition(". ")[0])


@pytest.fixture(autouse=True)
def kernel_tables(monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("net")
    tables = {str(folder / path.rpartition("/")[2]): pattern for path, pattern in advice.KERNEL_TABLES.items()}
    monkeypatch.setattr(advice, "KERNEL_TABLES", tables)
    return folder


IN_RANGE = {
    "isc": subnet("range dynamic-bootp 192.0.2.20 192.0.2.60; next-server 192.0.2.19;") + HOST,
    "kea": kea_with(ENTRY, '"reservations-out-of-pool": true, "next-server": "192.0.2.19",')["conf"].replace(
        "192.0.2.200 - 192.0.2.240", "192.0.2.20 - 192.0.2.60"
    ),
}


@pytest.mark.parametrize("file_format", IN_RANGE)
def test_both_ways_on_from_an_address_in_the_range_work(tmp_path, file_format):
    text = IN_RANGE[file_format]
    said = refusal(tmp_path, file_format, {"conf": text}, [host(ip="192.0.2.21")])
    assert suggested(said) == ["192.0.2.18", "192.0.2.17", "192.0.2.16"]
    assert not dhcp_hosts(tmp_path / "conf", file_format, [host(ip="192.0.2.18")])["warnings"]

    line, smaller = re.search(r"shrink the range at \S+, line (\d+) to `(.*)`", said).groups()
    old = smaller.replace("192.0.2.22", "192.0.2.20")
    assert old != smaller and old in text.splitlines()[int(line) - 1]
    path = write(tmp_path, {"conf": text.replace(old, smaller)})
    assert dhcp_hosts(path, file_format, [host(ip="192.0.2.21")])["added"] and is_accepted(file_format, path)


def test_no_suggestion_is_in_use_or_another_hosts_first_choice(tmp_path, kernel_tables, known_hosts):
    (kernel_tables / "fib_trie").write_text("   |-- 192.0.2.29\n      /32 host LOCAL\n")
    (kernel_tables / "arp").write_text(f"192.0.2.28 0x1 0x2 {MAC} * eth0\n192.0.2.24 0x1 0x0 {MAC} * eth0\n")
    known_hosts["db"] = ["192.0.2.27"]
    pools = "range 192.0.2.30 192.0.2.99; pool { range 192.0.2.25; deny unknown-clients; }"
    path = write(tmp_path, {"conf": subnet(pools) + LINE.replace(IP, "db")})
    hosts = [*TWO, host("c.example.com", "52:54:00:00:00:0c", "192.0.2.26")]
    first, second = dhcp_hosts(path, "isc", hosts, on_conflict="skip")["refused"]
    assert [suggested(each["reason"])[0] for each in (first, second)] == ["192.0.2.24", "192.0.2.23"]
    assert "`range 192.0.2.33 192.0.2.99;`" in first["reason"]


def test_a_full_subnet_and_a_full_range_say_so(tmp_path):
    text = subnet("option routers 192.0.2.1; range 192.0.2.2;", "255.255.255.252")
    said = refusal(tmp_path, "isc", {"conf": text}, [host(ip="192.0.2.2")])
    assert "No free address" in said and "remove the range" in said


def test_a_taken_address_gets_suggestions_from_dnsmasq_too(tmp_path):
    text = f"{RANGE}dhcp-host={MAC},db.ocp4.example.com\nhost-record=db,{NODE_IP}\naddress=/lb.example.com/192.0.2.32\n"
    assert suggested(refusal(tmp_path, "dnsmasq", {"conf": text}, [host()]))[:2] == ["192.0.2.30", "192.0.2.33"]


@pytest.mark.parametrize(
    ("outer", "inner", "is_safe"),
    [
        ("deny unknown-clients;", "RANGE", True),
        ("boot-unknown-clients false;", "RANGE", True),
        ("deny unknown-clients;", "allow unknown-clients; RANGE", False),
        ("deny unknown-clients;", "pool { allow unknown-clients; RANGE }", True),
        ("", "pool { allow known-clients; RANGE }", True),
        ('class "a" { match hardware; }', 'pool { allow known-clients; allow members of "a"; RANGE }', False),
    ],
)
def test_a_range_is_safe_only_if_no_unknown_client_gets_in(tmp_path, outer, inner, is_safe):
    path = write(tmp_path, {"conf": outer + subnet(inner.replace("RANGE", "range 192.0.2.30 192.0.2.40;"))})
    assert dhcp_hosts(path, "isc", [host()], on_conflict="skip", check_mode=True)["changed"] == is_safe


def test_kea_protects_only_a_subnets_own_reservations(tmp_path):
    both = kea("", f'"reservations-global": true, "reservations": [{ENTRY}],')
    only_global = both.replace("true,", 'true, "reservations-in-subnet": false,')
    assert "shrink the range" in refusal(tmp_path, "kea", {"conf": only_global}, [host(ip="192.0.2.210")])
    path = write(tmp_path, {"conf": both})
    dhcp_hosts(path, "kea", [host(ip="192.0.2.210")])
    assert path.read_text().index(NODE_MAC) > path.read_text().index("subnet4")
    dhcp_hosts(path, "kea", [host("compute-0.ocp4.example.com", MAC, "192.0.2.211")], replace=True)
    assert path.read_text().index(MAC) > path.read_text().index("subnet4")


@pytest.mark.parametrize(
    ("file_format", "text"),
    [
        ("isc", ""),
        ("isc", "# See dhcpd.conf(5)\nauthoritative;\n"),
        ("kea", '{"Dhcp4": {"subnet4": [], "reservations-global": true}}'),
        ("dnsmasq", ""),
        ("dnsmasq", "no-hosts\ndhcp-range=192.0.2.0,proxy\n"),
    ],
)
def test_a_file_that_serves_nothing_takes_no_host(tmp_path, file_format, text):
    assert "no subnet and no host" in refusal(tmp_path, file_format, {"conf": text}, [host()])
    assert not dhcp_hosts(tmp_path / "conf", file_format, [host(state="absent")])["changed"]


def test_an_address_that_a_peer_has_by_name_is_taken(tmp_path, known_hosts):
    files = {"conf": SUBNET + HOST.replace(IP, "198.51.100.9, DB.example.com")}
    result = dhcp_hosts(write(tmp_path, files), "isc", [host()], check_mode=True)
    assert result["changed"] and "db.example.com does not resolve" in result["warnings"][0]

    known_hosts["db.example.com"] = ["192.0.2.9", NODE_IP]
    assert f"{NODE_IP} through db.example.com" in refusal(tmp_path, "isc", files, [host()], replace=True)
    assert dhcp_hosts(tmp_path / "conf", "isc", [{"name": "compute-0", "state": "absent"}, host()])["added"] == [NODE]


def earlier(entry):
    return entry.replace("compute-0", "store").replace(MAC, "52:54:00:00:00:09").replace(IP, "192.0.2.9")


DHCP_HOST = f"dhcp-host={MAC},compute-0,{IP}\n"
# format, text, blank lines above each new entry
SPACED = {
    "isc": ("isc", f"{SUBNET}\n{earlier(HOST)}\n{HOST}", 1),
    "isc, two lines and comments": ("isc", f"{SUBNET}\n# a\n{earlier(HOST)}\n \n# b\n{HOST}\n\n# end\n", 2),
    "isc, one commented host": ("isc", f"{SUBNET}\n# a\n{HOST}", 1),
    "isc, crlf": ("isc", f"{SUBNET}{HOST}\n{earlier(HOST)}".replace("\n", "\r\n"), 1),
    "isc, last in a group": ("isc", f"{SUBNET}group {{\n{earlier(HOST)}\n{HOST}}}\n", 1),
    "isc, close together": ("isc", f"{SUBNET}\n{earlier(HOST)}{HOST}\nhost x {{ }}\n", 0),
    "isc, no host": ("isc", SUBNET, 1),
    "isc, no host and a blank end": ("isc", f"{SUBNET}\n", 1),
    "kea": ("kea", kea_with(f"{earlier(ENTRY)},\n\n{ENTRY}")["conf"], 1),
    "kea, in the middle": ("kea", kea_with(f"{ENTRY},\n\n{earlier(ENTRY)}")["conf"], 1),
    "dnsmasq": ("dnsmasq", f"{RANGE}\n# a\n{earlier(DHCP_HOST)}\n# b\n{DHCP_HOST}", 1),
    "dnsmasq, one host": ("dnsmasq", f"{RANGE}\n{DHCP_HOST}\n", 0),
}


@pytest.mark.parametrize(("file_format", "text", "blank_lines"), SPACED.values(), ids=SPACED)
@pytest.mark.parametrize("batches", [[[0, 1]], [[0], [1]]], ids=["together", "one by one"])
def test_a_new_entry_is_parted_like_its_neighbours_and_leaves_no_gap(tmp_path, file_format, text, blank_lines, batches):
    path = write(tmp_path, {"conf": text})
    for batch in batches:
        dhcp_hosts(path, file_format, [TWO[index] for index in batch])
    for name in ("gpu-1", "gpu-2"):
        assert re.search(rf"(\n+)[^\n]*{name}", path.read_text())[1].count("\n") - 1 == blank_lines
    for batch in batches:
        dhcp_hosts(path, file_format, [TWO[index] | {"state": "absent"} for index in batch])
    assert path.read_bytes() == text.encode()
