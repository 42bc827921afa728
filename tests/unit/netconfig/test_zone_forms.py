"""Every form of zone file takes a record and gives it back. BIND's own reader is the judge."""

import difflib
import re
from datetime import datetime

import pytest

from benchmarks.bench_zone import zone_of
from plugins.module_utils.network.dns.serial import is_later, next_serial
from tests.unit.netconfig.helpers import NODE, NODE_IP, as_bind_reads, contents, record, write, zone_records
from tests.unit.netconfig.zone_forms import FORWARD, NS, PEER, REVERSE, SOA, TOP

COMPUTE = "compute-0.ocp4.example.com"


def round_trip(folder, files, origin, wished):
    path = write(folder, files)
    records, serial = as_bind_reads(path, origin)

    added = zone_records(path, [wished], origin)
    now, new_serial = as_bind_reads(path, origin)
    assert added["changed"] and added["serial"] == new_serial and is_later(new_serial, serial)
    assert records < now
    assert not zone_records(path, [wished], origin)["changed"]

    last = zone_records(path, [wished | {"state": "absent"}], origin)["serial"]
    assert is_later(last, new_serial) and as_bind_reads(path, origin) == (records, last)
    changed = {name: text for name, text in contents(folder).items() if text != files[name]}
    ((name, text),) = changed.items()
    assert any(text[: m.start()] + str(serial) + text[m.end() :] == files[name] for m in re.finditer(str(last), text))
    return [(name, kind, data) for name, _, kind, data in now - records]


@pytest.mark.parametrize("form", FORWARD)
def test_forward_zone(tmp_path, form):
    assert round_trip(tmp_path, FORWARD[form], "example.com", record()) == [(f"{NODE}.", "A", NODE_IP)]


@pytest.mark.parametrize("form", REVERSE)
def test_reverse_zone(tmp_path, form):
    origin, address, owner, body = REVERSE[form]
    gained = round_trip(tmp_path, {"db": TOP + body}, origin, record(address, "PTR", NODE))
    assert gained == [(f"{owner}.{origin}.", "PTR", f"{NODE}.")]


@pytest.mark.parametrize("form", [form for form, files in FORWARD.items() if "compute-0" in str(files).lower()])
def test_an_existing_record_is_recognised_changed_and_removed_alone(tmp_path, form):
    path = write(tmp_path, FORWARD[form])
    others = {row for row in as_bind_reads(path)[0] if row[::2] != (f"{COMPUTE}.", "A")}
    assert not zone_records(path, [record(COMPUTE.upper() + ".", " a ", "192.0.2.20")])["changed"]

    zone_records(path, [record(COMPUTE, value="192.0.2.77")], replace=True)
    assert [row[3] for row in as_bind_reads(path)[0] ^ others] == ["192.0.2.77"]

    zone_records(path, [record(COMPUTE, value=None, state="absent")])
    assert as_bind_reads(path)[0] == others


def lines_added(folder, body, records, origin="example.com"):
    """Each new line, with the line above it."""
    path = write(folder, {"db": TOP + body})
    zone_records(path, records, origin)
    old, new = (TOP + body).splitlines(True), contents(folder)["db"].splitlines(True)
    blocks = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return "".join("".join(new[start - 1 : end]) for tag, _, _, start, end in blocks if tag == "insert")


@pytest.mark.parametrize(
    ("peer", "new"),
    [
        ("compute-0.ocp4\t\tIN\tA\t192.0.2.20\n", "gpu-1.ocp4\t\tIN\tA\t192.0.2.31\n"),
        ("compute-0.ocp4    1h  in  a  192.0.2.20 ; key\n", "gpu-1.ocp4        1h  in  a  192.0.2.31\n"),
        ("compute-0.ocp4.example.com. A 192.0.2.20\r\n", "gpu-1.ocp4.example.com. A 192.0.2.31\r\n"),
    ],
)
def test_a_new_record_follows_its_peer_and_looks_like_it(tmp_path, peer, new):
    assert lines_added(tmp_path, f"{NS}{peer}\nprinter A 192.0.2.30\n", [record()]) == peer + new


def test_pointers_keep_their_order(tmp_path):
    body = "9 PTR a.example.com.\n20 PTR b.example.com.\n100 PTR c.example.com.\n"
    wished = [record("192.0.2.32", "PTR", "gpu-2.example.com"), record(NODE_IP, "PTR", NODE)]
    added = lines_added(tmp_path, body, wished, "2.0.192.in-addr.arpa")
    assert added == f"20 PTR b.example.com.\n31 PTR {NODE}.\n32 PTR gpu-2.example.com.\n"


def test_an_ipv6_address_is_known_in_any_spelling(tmp_path):
    path = write(tmp_path, {"db": f"{TOP}{NS}{PEER}old AAAA 2001:DB8:0:0::0020\n"})
    assert not zone_records(path, [record("old.example.com", "AAAA", "2001:db8::20")])["changed"]
    zone_records(path, [record(COMPUTE, "AAAA", "2001:0DB8::21")])
    assert (f"{COMPUTE}.", 3600, "AAAA", "2001:db8::21") in as_bind_reads(path)[0]


def test_nothing_is_put_into_another_tools_block(tmp_path):
    path = write(tmp_path, FORWARD["another tool's block"])
    zone_records(path, [record()])
    assert path.read_text().endswith("; END ANSIBLE MANAGED BLOCK\ngpu-1.ocp4 IN A 192.0.2.31\n")


def test_the_closing_comment_stays_last(tmp_path):
    path = write(tmp_path, FORWARD["closing comment without a newline"])
    zone_records(path, [record()])
    assert path.read_text().endswith(f"{NODE_IP}\n;EOF")


def test_a_relative_include_is_found_from_the_servers_directory(tmp_path):
    path = write(tmp_path, {"zones/db": f"$INCLUDE common\n{PEER}", "common": TOP + NS})
    assert zone_records(path, [record()])["files"] == [str(tmp_path / "common"), str(path)]


def test_a_serial_keeps_its_leading_zeros(tmp_path):
    path = write(tmp_path, {"db": (TOP + NS).replace(" 41 ", " 0041 ")})
    zone_records(path, [record()])
    assert SOA.replace(" 41 ", " 0042 ") in path.read_text()


NOW = datetime(2026, 3, 9, 12)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (6, 7),
        (2019070700, 2026030900),
        (2026030900, 2026030901),
        (2026030999, 2026031000),
        (2030010100, 2030010101),
        (20190707, 20260309),
        (1389205102, int(NOW.timestamp())),
        (3000000000, 3000000001),
        (2**32 - 1, 1),
    ],
)
def test_the_serial_moves_forward_in_its_style(old, new):
    assert next_serial(old, NOW) == new
    assert is_later(new, old)


@pytest.mark.deep
def test_a_zone_of_100_000_records(tmp_path):
    files = {"db": zone_of(100_000).replace(" admin 1 ", " admin 700001 ")}
    assert round_trip(tmp_path, files, "example.com", record()) == [(f"{NODE}.", "A", NODE_IP)]


@pytest.mark.parametrize(("line_end", "last"), [("\n", "\r"), ("\r\n", "\r"), ("\n", "\r\r"), ("\r\n", "\r\n\r")])
def test_a_file_that_ends_in_half_a_line_end_is_restored(tmp_path, line_end, last):
    text = f"{TOP}{NS}{PEER}".rstrip().replace("\n", line_end) + last
    assert round_trip(tmp_path, {"db": text}, "example.com", record()) == [(f"{NODE}.", "A", NODE_IP)]
