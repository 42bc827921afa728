"""dhcp_hosts on every form of file. The server's own checker accepts each before and after."""

from pathlib import Path

import pytest

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.network import dnsmasq_files
from tests.unit.netconfig.dhcp_forms import ENTRY, FORMS, HOST, IP, MAC, RANGE, SUBNET, kea, kea_with
from tests.unit.netconfig.helpers import NODE, NODE_IP, NODE_MAC, contents, dhcp_hosts, host, is_accepted, write

COMPUTE = "compute-0.ocp4.example.com"
EVERY_FORM = [(file_format, form) for file_format, forms in FORMS.items() for form in forms]
WITH_A_HOST = [pair for pair in EVERY_FORM if not pair[1].startswith("no hosts")]
SIMPLEST = {file_format: next(iter(forms.values())) for file_format, forms in FORMS.items()}
TWO = [host(host_name=NODE), host("gpu-2.ocp4.example.com", "52:54:00:0a:02:20", "192.0.2.32", host_name="gpu-2")]


@pytest.mark.parametrize(("file_format", "form"), EVERY_FORM)
@pytest.mark.parametrize("removals", [[[0, 1]], [[0], [1]]], ids=["together", "one by one"])
def test_add_then_remove_restores_every_byte(tmp_path, file_format, form, removals):
    path = write(tmp_path, FORMS[file_format][form])
    before = contents(tmp_path)
    assert dhcp_hosts(path, file_format, TWO)["added"] == [entry["name"] for entry in TWO]
    assert is_accepted(file_format, path)
    assert not dhcp_hosts(path, file_format, TWO)["changed"]
    for indexes in removals:
        dhcp_hosts(path, file_format, [TWO[index] | {"state": "absent"} for index in indexes])
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("file_format", "form"), WITH_A_HOST)
def test_an_existing_host_is_recognised_defended_changed_and_removed(tmp_path, file_format, form):
    path = write(tmp_path, FORMS[file_format][form])
    assert not dhcp_hosts(path, file_format, [host(COMPUTE.upper(), MAC.replace(":", "-"), IP)])["changed"]
    for wished, what in [(host(mac=MAC), f"MAC {MAC}"), (host(ip=IP), f"address {IP}"), (host(COMPUTE), "name")]:
        with pytest.raises(GpuFleetError, match=rf"the {what} is taken by compute-0.*{tmp_path}/\S+, line \d+"):
            dhcp_hosts(path, file_format, [wished])

    moved = host(COMPUTE, host_name=COMPUTE)
    dhcp_hosts(path, file_format, [moved], replace=True)
    assert not dhcp_hosts(path, file_format, [moved])["changed"]

    files = dhcp_hosts(path, file_format, [{"name": COMPUTE, "state": "absent"}])["files"]
    assert files and not any(NODE_MAC.encode() in Path(file).read_bytes().lower() for file in files)
    assert is_accepted(file_format, path)


@pytest.mark.parametrize(
    ("file_format", "form", "file", "expected"),
    [
        (
            "isc",
            "in a pool",
            "conf",
            f"}}\n\t\thost gpu-1 {{ hardware ethernet {NODE_MAC}; fixed-address {NODE_IP}; "
            f'option host-name "{NODE}"; }}\n\t\t# nobody else\n',
        ),
        (
            "isc",
            "upper case, own name and domain",
            "conf",
            f"}}\nhost gpu-1 {{\n    hardware ethernet {NODE_MAC.upper()};\n    fixed-address {NODE_IP};\n"
            f'    option host-name "{NODE}";\n    option domain-name "ocp4.example.com";\n}}\n',
        ),
        ("isc", "two subnets", "conf", f'    }}\n    host {NODE} {{\n\toption host-name "{NODE}";\n'),
        ("isc", "groups, includes, failover, events", "nodes", "}\nhost gpu-1\n{\n\thardware ethernet"),
        ("isc", "crlf, tight braces", "conf", f"host gpu-1{{\r\nhardware ethernet {NODE_MAC};\r\n"),
        ("isc", "another tool's block", "conf", "# END ANSIBLE MANAGED BLOCK\nhost gpu-1 {"),
        (
            "kea",
            "plain",
            "conf",
            f'{ENTRY},\n        {{ "hw-address": "{NODE_MAC}", "ip-address": "{NODE_IP}", "hostname": "{NODE}" }}\n',
        ),
        (
            "kea",
            "markers, sentinel, trailing commas",
            "conf",
            f'# END ANSIBLE MANAGED BLOCK compute-0\n        {{\n          "hostname": "{NODE}",\n'
            f'          "hw-address": "{NODE_MAC.upper()}",\n          "ip-address": "{NODE_IP}"\n        }},\n'
            "        // new entries go above",
        ),
        ("kea", "last entry in another tool's block", "conf", f"{ENTRY}\n# END nodes\n        , {{"),
        ("kea", "global", "conf", f'"{NODE}" }}\n  ],\n  "subnet4"'),
        ("kea", "included list", "hosts", f'"{NODE}" }}\n]\n'),
        ("dnsmasq", "MAC, address, name, tag", "conf", f"dhcp-host = {NODE_MAC}, {NODE_IP}, {NODE}, set:ocp4\n"),
        (
            "dnsmasq",
            "MAC, name, address, infinite",
            "conf",
            f"4\ndhcp-host={NODE_MAC.upper()},gpu-1,{NODE_IP},infinite\n",
        ),
        ("dnsmasq", "hosts files", "leases.hosts", f"compute-0\n{NODE_MAC},{NODE_IP},gpu-1\n"),
        ("dnsmasq", "conf-dir", "d/nodes.conf", f"compute-0\ndhcp-host={NODE_MAC},{NODE_IP},gpu-1\n"),
    ],
)
def test_a_new_host_goes_where_its_peers_are_and_looks_like_them(tmp_path, file_format, form, file, expected):
    dhcp_hosts(write(tmp_path, FORMS[file_format][form]), file_format, [host()])
    assert expected in contents(tmp_path)[file]


def refusal(folder, file_format, files, hosts, **settings):
    path = write(folder, files)
    before = contents(folder)
    with pytest.raises(GpuFleetError) as caught:
        dhcp_hosts(path, file_format, hosts, **settings)
    assert contents(folder) == before
    return str(caught.value)


@pytest.mark.parametrize("file_format", FORMS)
@pytest.mark.parametrize(
    ("hosts", "said"),
    [
        ([host(ip="203.0.113.9")], "outside every subnet that the server has: 192.0.2.0/24"),
        ([host(ip="192.0.2.255")], "network or broadcast address"),
        ([host(ip="2001:db8::31")], "DHCPv6"),
        ([host(name='a"; }\nhost b.example.com')], "is not a host name"),
        ([host(mac=f"{NODE_MAC},ignore")], "is not a MAC"),
        ([host(mac=41135085296)], "put it in quotes"),
        ([host(mac=None)], "has no mac"),
        ([host(host_name="other")], "the PTR would disagree"),
        ([host(), host("b.example.com", ip="192.0.2.32")], f"the MAC {NODE_MAC} twice"),
        ([host(COMPUTE, state="absent")], "Set replace to remove"),
    ],
)
def test_the_request_is_wrong(tmp_path, file_format, hosts, said):
    assert said in refusal(tmp_path, file_format, SIMPLEST[file_format], hosts)


@pytest.mark.parametrize(
    ("file_format", "text", "wished", "said"),
    [
        ("isc", SUBNET, host(ip="192.0.2.210"), "inside the dynamic range 192.0.2.200 - 192.0.2.240"),
        ("isc", SUBNET, host(ip="192.0.2.1"), "taken by the router"),
        ("isc", f"use-host-decl-names on;{SUBNET}{HOST}", host(COMPUTE, MAC, IP, host_name=COMPUTE), "be compute-0)"),
        ("isc", SUBNET + HOST, host(COMPUTE, MAC, IP, host_name="compute-0"), f"would be {COMPUTE})"),
        ("isc", SUBNET + HOST, host(mac=MAC, ip=IP), "is taken by compute-0"),
        ("isc", SUBNET + "host a {", host(), "line 5: the block that starts here is never closed"),
        ("isc", SUBNET + "}", host(), "line 5: this } closes nothing"),
        ("isc", SUBNET.replace(".255.0", ".55.0"), host(), "a netmask without gaps"),
        ("isc", "group {" * 5000, host(), "nested deeper"),
        ("isc", 'include "HERE/conf";', host(), "form a loop"),
        ("isc", "subnet6 2001:db8::/64 { }", host(), "DHCPv6"),
        ("isc", SUBNET + "no-such-statement 1;", host(), "checker rejects the files as they are"),
        ("isc", f"# Ansible managed\n{SUBNET}", host(), "is generated"),
        ("kea", f"/* Site DHCP\n   Do not edit */\n{kea('')}", host(), "is generated"),
        ("kea", '{"Dhcp6": {}}', host(), "DHCPv6"),
        ("kea", SUBNET, host(), "line 1: this is not valid JSON"),
        ("kea", "[" * 5000, host(), "nested deeper"),
        ("kea", '<?include "HERE/conf"?>', host(), "form a loop"),
        ("kea", kea(', "reservations-in-subnet": false'), host(), "reservations switched off"),
        ("kea", kea("", '"host-reservation-identifiers": ["duid"],'), host(), "does not know hosts by MAC"),
        ("kea", kea(', "reservations-out-of-pool": true'), host(ip="192.0.2.210"), "inside the dynamic range"),
        ("kea", FORMS["kea"]["other identifiers"]["conf"], host(ip="192.0.2.40"), "an entry without a name"),
        ("dnsmasq", f"##WARNING: AUTO-GENERATED FILE. Use virsh net-edit\n{RANGE}", host(), "provider libvirt"),
        ("dnsmasq", "conf-file=HERE/conf", host(), "form a loop"),
        ("dnsmasq", f"{RANGE}dhcp-host={NODE_MAC},ignore", host(), "is taken by"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_file_stands_in_the_way(tmp_path, file_format, text, wished, said):
    assert said in refusal(tmp_path, file_format, {"conf": text}, [wished])


@pytest.mark.parametrize(
    ("file_format", "files", "said"),
    [
        ("isc", FORMS["isc"]["in a pool"], "inside the dynamic range"),
        ("isc", FORMS["isc"]["groups, includes, failover, events"], "failover peer"),
        ("isc", {"conf": HOST}, "declares no subnet"),
        ("kea", kea_with(ENTRY, '"hosts-database": {"type": "mysql"},'), "database"),
        ("kea", kea_with(ENTRY, '"hooks-libraries": [{"library": "libdhcp_ha.so"}],'), "HA pair"),
        ("dnsmasq", {"conf": f"{RANGE}dhcp-hostsfile=HERE/h", "h": "total rubbish!\n"}, "h, line 1 is no valid host"),
    ],
)
def test_what_deserves_a_warning(tmp_path, monkeypatch, file_format, files, said):
    monkeypatch.setattr("plugins.module_utils.network.service.find_program", lambda _: None)
    warnings = " ".join(dhcp_hosts(write(tmp_path, files), file_format, [host()])["warnings"])
    assert said in warnings and "is not installed" in warnings


def test_a_namesake_in_another_domain_is_another_host(tmp_path):
    other = HOST.replace("compute-0 {", 'gpu-1 { option host-name "gpu-1.ocp5.example.com";')
    path = write(tmp_path, {"conf": SUBNET + other})
    dhcp_hosts(path, "isc", [host()])
    assert f"host {NODE} {{" in path.read_text()
    dhcp_hosts(path, "isc", [{"name": NODE, "state": "absent"}])
    assert path.read_text() == SUBNET + other


def test_a_free_form_label_is_the_same_host(tmp_path):
    path = write(tmp_path, {"conf": SUBNET + HOST.replace("compute-0", "ocp4-compute0")})
    assert not dhcp_hosts(path, "isc", [host(COMPUTE, MAC, IP)])["changed"]


def test_a_host_moves_to_its_new_subnet(tmp_path):
    path = write(tmp_path, FORMS["kea"]["shared network"])
    dhcp_hosts(path, "kea", [host(COMPUTE, MAC, "198.51.100.9")], replace=True)
    assert path.read_text().index("198.51.100.9") < path.read_text().index("192.0.2.0/24")


def test_a_change_keeps_the_hosts_other_settings(tmp_path):
    form = FORMS["kea"]["markers, sentinel, trailing commas"]
    path = write(tmp_path, form)
    dhcp_hosts(path, "kea", [host(COMPUTE, MAC)], replace=True)
    assert path.read_text() == form["conf"].replace(f'"{IP}"', f'"{NODE_IP}"')


def test_dnsmasq_knows_the_systems_tables_and_debians_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(dnsmasq_files, "HOSTS", str(tmp_path / "hosts"))
    monkeypatch.setattr(dnsmasq_files, "ETHERS", str(tmp_path / "ethers"))
    files = {
        "dnsmasq.conf": "# all comments\n",
        "default/dnsmasq": "CONFIG_DIR=HERE/d,.dpkg-old\n",
        "d/site": "dhcp-range=192.0.2.200,192.0.2.240\nread-ethers\n",
        "ethers": f"{MAC} compute-0\n",
        "hosts": f"{IP} compute-0\n",
    }
    assert "ethers, line 1" in refusal(tmp_path, "dnsmasq", files, [host(ip=IP)])


def test_a_range_that_needs_a_tag_gets_it_without_a_peer(tmp_path):
    path = write(tmp_path, {"conf": "dhcp-range=tag:ocp4,192.0.2.0,static,255.255.255.0\n"})
    dhcp_hosts(path, "dnsmasq", [host()])
    assert path.read_text().endswith(f"dhcp-host={NODE_MAC},{NODE_IP},{NODE},set:ocp4\n")


def test_a_dnsmasq_hosts_file_can_be_named_alone(tmp_path):
    path = write(tmp_path, {"hosts": f"{MAC},{IP},compute-0\n"})
    dhcp_hosts(path, "dnsmasq", [host()])
    assert path.read_text().endswith(f"\n{NODE_MAC},{NODE_IP},gpu-1\n")


def test_a_diff_shows_no_secret_that_shares_the_line(tmp_path):
    text = f'key k {{ algorithm hmac-md5; secret "c2VjcmV0"; }}; group {{ {" ".join(HOST.split())} }}\n{SUBNET}'
    result = dhcp_hosts(write(tmp_path, {"conf": text}), "isc", [host()], diff=True, check_mode=True)
    assert NODE_MAC in str(result["diff"]) and "c2VjcmV0" not in str(result)


@pytest.mark.parametrize("damage", ["\0fixed-address ", "fixed-address\xff"])
def test_a_change_in_a_statement_that_dhcpd_reads_otherwise_is_undone(tmp_path, damage):
    files = {"conf": SUBNET + HOST.replace("fixed-address ", damage)}
    wished = host(COMPUTE, host_name=COMPUTE)
    assert "rejected the edit, which was undone" in refusal(tmp_path, "isc", files, [wished], replace=True)


@pytest.mark.parametrize(
    ("file_format", "text"),
    [
        ("isc", f'{SUBNET}host {NODE} {{ hardware ethernet {NODE_MAC}; option host-name "{NODE}"; }}\n'),
        ("isc", f'{SUBNET}host gpu-1 {{ hardware ethernet {NODE_MAC}; option domain-name "ocp4.example.com"; }}\n'),
        ("dnsmasq", f"{RANGE}dhcp-host={NODE_MAC},{NODE},set:a\ndhcp-option=tag:a,12,{NODE}\n"),
    ],
)
def test_an_entry_without_an_address_is_not_equal(tmp_path, file_format, text):
    assert f"lacks the address {NODE_IP}" in refusal(tmp_path, file_format, {"conf": text}, [host()])
    dhcp_hosts(tmp_path / "conf", file_format, [host()], replace=True)
    assert NODE_IP in contents(tmp_path)["conf"]


@pytest.mark.parametrize(
    ("file_format", "text"),
    [
        ("kea", kea("", f'"reservations": [{ENTRY}],')),
        ("kea", kea(f', "reservations-in-subnet": false, "reservations": [{ENTRY}]')),
        ("dnsmasq", f"{RANGE}dhcp-host={MAC},compute-0,{IP},ignore\n"),
    ],
)
def test_an_equal_entry_that_is_not_served_is_no_success(tmp_path, file_format, text):
    assert "has no effect" in refusal(tmp_path, file_format, {"conf": text}, [host(COMPUTE, MAC, IP)])


def test_a_host_with_a_name_for_its_address_is_equal_with_a_warning_and_is_a_peer(tmp_path):
    path = write(tmp_path, {"conf": f"{SUBNET}group {{\n{HOST.replace(IP, COMPUTE)}}} # boots\n"})
    result = dhcp_hosts(path, "isc", [host(COMPUTE, MAC, IP)])
    assert not result["changed"] and "takes its address from DNS" in result["warnings"][0]
    assert dhcp_hosts(path, "isc", [host()])["changed"] and path.read_text().endswith("} # boots\n")


def test_a_comment_between_keas_last_entries_outlives_them(tmp_path):
    other = '{ "duid": "01:02:03", "hostname": "gpu-1" }'
    path = write(tmp_path, {"conf": kea(f', "reservations": [\n{ENTRY},\n// rack 5\n{other} ]')})
    dhcp_hosts(path, "kea", [{"name": name, "state": "absent"} for name in (COMPUTE, NODE)])
    assert "// rack 5\n" in path.read_text() and "hostname" not in path.read_text()


@pytest.mark.parametrize("name", ["101.example.com", "ignore.example.com"])
def test_a_label_does_not_become_a_dnsmasq_keyword(tmp_path, name):
    path = write(tmp_path, {"conf": f"{RANGE}dhcp-host={MAC},compute-0,{IP}\n"})
    dhcp_hosts(path, "dnsmasq", [host(name)])
    assert path.read_text().endswith(f"dhcp-host={NODE_MAC},{name},{NODE_IP}\n")


def test_a_dnsmasq_peer_passes_on_all_tags_but_its_own(tmp_path):
    path = write(tmp_path, {"conf": f"{RANGE}dhcp-host={MAC},worker,{IP},set:workers,set:boot-worker\n"})
    dhcp_hosts(path, "dnsmasq", [host()])
    assert path.read_text().endswith(f"gpu-1,{NODE_IP},set:workers\n")


def test_a_dnsmasq_host_holds_the_address_of_its_host_record(tmp_path):
    text = f"{RANGE}host-record=db.example.com,db,{NODE_IP},300\ndhcp-host={MAC},db\n"
    assert "is taken by db" in refusal(tmp_path, "dnsmasq", {"conf": text}, [host()])


def test_lines_that_end_in_cr_alone_are_refused(tmp_path):
    text = f"# site\n{SUBNET}{HOST}".replace("\n", "\r")
    assert "CR alone" in refusal(tmp_path, "isc", {"conf": text}, [host()])


@pytest.mark.parametrize("text", [SUBNET + HOST, f"authoritative;\n{SUBNET}", kea_with(ENTRY)["conf"]])
def test_another_servers_file_is_not_taken_for_dnsmasqs(tmp_path, monkeypatch, text):
    monkeypatch.setattr("plugins.module_utils.network.service.find_program", lambda _: None)
    assert "line 1: this is no option of dnsmasq" in refusal(tmp_path, "dnsmasq", {"conf": text}, [host()])


@pytest.mark.parametrize(
    "needs", ['"interfaces-config": {"interfaces": ["absent0"]},', '"hooks-libraries": [{"library": "HERE/no.so"}],']
)
def test_a_kea_file_for_another_host_is_edited_but_not_put_into_service(tmp_path, needs):
    files = kea_with(ENTRY, needs)
    assert "checker rejects" in refusal(tmp_path, "kea", files, [host()], restart_command=["true"])
    result = dhcp_hosts(tmp_path / "conf", "kea", [host()])
    assert result["changed"] and "it is not checked" in result["warnings"][0]


def test_one_stray_cr_is_a_blank(tmp_path):
    path = write(tmp_path, {"conf": " ".join(SUBNET.split()).replace("; ", ";\r", 1)})
    assert dhcp_hosts(path, "isc", [host()])["changed"]
