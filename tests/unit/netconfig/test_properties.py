import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.network import braces, dnsmasq_files
from plugins.module_utils.network.dhcp import kea_json
from plugins.module_utils.network.dns import zone_syntax
from plugins.module_utils.network.dns.names import absolute
from plugins.module_utils.network.dns.query import decode_reply
from plugins.module_utils.network.dns.zone import Zone
from plugins.module_utils.network.workspace import Workspace
from tests.unit.netconfig import fuzz
from tests.unit.netconfig.helpers import as_bind_reads, record, write, zone_records

GRAMMARS = {
    "zone": zone_syntax.GRAMMAR,
    "named": braces.NAMED,
    "isc": braces.DHCPD,
    "kea": kea_json.GRAMMAR,
    "dnsmasq": dnsmasq_files.OPTIONS,
    "hosts": dnsmasq_files.TABLE,
}
any_file = st.lists(st.sampled_from([*fuzz.PIECES, "\xef\xbb\xbf", '"a b"', "/* c */"]), max_size=30).map("".join)


@pytest.mark.parametrize("grammar", GRAMMARS)
@given(text=any_file)
def test_parse_then_print_is_the_identity(grammar, text):
    workspace = Workspace()
    workspace.assume("/file", text.encode("latin-1"))
    source = workspace.read("/file")
    try:
        printed = "".join(token.text for token in source.tokens(GRAMMARS[grammar]))
    except GpuFleetError as error:
        assert "is never closed" in str(error)
        return
    workspace.apply([source.replace(0, len(source.text), printed)])
    assert workspace.content("/file") == text.encode("latin-1")


@st.composite
def zones(draw):
    """A zone that loads, with its records spelled in every way."""

    def pick(*choices):
        return draw(st.sampled_from(choices))

    def entry(number, may_borrow):
        owner = pick(f"h{number}", f"H{number}.ocp4", f"h{number}.ocp4.example.com.", f"a\\.{number}", f"*.w{number}")
        # Records of one name and type share a TTL, so a borrowed name gets a type of its own.
        kind, data = pick(
            ("A", f"198.51.100.{number}"), ("aaaa", f"2001:DB8:0::{number}"), ("PTR", pick("x", "@", "Y.example.net."))
        )
        middle = pick("", "IN", "300", "in 1h30m", "2D IN")
        line = pick("{} {} {} {}", '{}\t{}\t{}\t{} ; c ( "', "{} ( {} ; )\n {}\n{} )").format(owner, middle, kind, data)
        return line + (pick("", '\n\tTXT "a;b" c\\;d', "\n ; c\n\n 77 HINFO a b") if may_borrow else "")

    files = {"db": [pick("$TTL 1h\n@", "@", "@ 90") + " SOA ns.example.net. admin 7 1h 1h 1w 60\n NS ns.example.net."]}
    for number in range(draw(st.integers(0, 8))):
        kind = pick("record", "record", "record", "origin", "ttl", "generate", "include")
        if kind == "include":
            files[f"i{number}"] = [entry(number, True), pick("", "$ORIGIN inner"), entry(number + 100, True)]
        base = pick("", "{3}", "{-1,3}", "{10,4,x}", "{0,0,X}", "{255,5,n}", "{8,3,o}")
        files["db"].append(
            {
                "record": entry(number, True),
                "origin": "$ORIGIN " + pick("sub", "ocp4.example.com.", "example.com."),
                "ttl": f"$ttl {number + 1}m",
                "generate": f"$GENERATE {pick('1-3', '2-9/4')} g{number}-${base} {pick('', '44')} A 203.0.113.$",
                "include": f"$INCLUDE i{number} {pick('', 'part', 'ocp4.example.com.')}",
            }[kind]
        )
    newline, is_complete = pick("\n", "\r\n"), draw(st.booleans())
    # BIND forgives a record the missing end of its line, but not a directive.
    texts = {name: "\n".join(lines) + "\n" * (is_complete or lines[-1][0] == "$") for name, lines in files.items()}
    return {name: text.replace("\n", newline) for name, text in texts.items()}


@given(files=zones())
def test_bind_and_we_agree_on_a_zones_records(files):
    with tempfile.TemporaryDirectory() as folder:
        path = write(folder, files)
        ours = {r.fact for r in Zone(Workspace(), str(path), "example.com").records if r.type in ("A", "AAAA", "PTR")}
        theirs = {
            (absolute(name, ""), kind, absolute(data, "") if kind == "PTR" else data, ttl)
            for name, ttl, kind, data in as_bind_reads(path)[0]
            if kind in ("A", "AAAA", "PTR")
        }
        assert ours == theirs


@settings(max_examples=40)
@given(files=zones(), names=st.sets(st.sampled_from(["gpu-1.ocp4", "gpu-2.ocp4", "h", "n.sub"]), min_size=1))
def test_add_then_remove_restores_a_zone_but_for_its_serial(files, names):
    wished = [record(f"{name}.example.com", value=f"192.0.2.{n}") for n, name in enumerate(sorted(names), 31)]
    with tempfile.TemporaryDirectory() as folder:
        path = write(folder, files)
        assert len(zone_records(path, wished)["added"]) == len(names)
        zone_records(path, [each | {"state": "absent"} for each in wished])
        after = {name: Path(folder, name).read_bytes().decode() for name in files}
        assert after == files | {"db": re.sub(" admin 7 ", " admin 9 ", files["db"])}


@given(message=st.binary(max_size=60).map(lambda tail: b"\0\1\x84\0\0\0\0\1\0\0\0\0" + tail))
def test_a_garbled_reply_is_an_error_and_never_a_crash(message):
    try:
        assert decode_reply(message).status == "NOERROR"
    except GpuFleetError as error:
        assert "not a DNS message" in str(error)


@pytest.mark.parametrize("target", fuzz.TARGETS)
@pytest.mark.parametrize("seeds", [range(300), pytest.param(range(300, 5000), marks=pytest.mark.deep)], ids=len)
def test_mutated_files_are_edited_or_refused(tmp_path, target, seeds):
    for seed in seeds:
        fuzz.try_one(target, seed, tmp_path / "case", ask_vendor=False)
