"""Mutates the sample files and feeds them to one parser and its editor.

    unshare -Urn python -m tests.unit.netconfig.fuzz zone --seconds 600

A finding is an exception other than a refusal, a slow parse, an edit that a removal does not take back, or a
disagreement with the vendor's checker. Some checkers look up names, hence the network namespace.
"""

import argparse
import contextlib
import itertools
import random
import re
import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.network.dhcp import model as dhcp_model
from plugins.module_utils.network.dhcp import plan as dhcp_plan
from plugins.module_utils.network.dhcp.update import FORMATS, apply_plan
from plugins.module_utils.network.dns import plan as dns_plan
from plugins.module_utils.network.dns.catalog import Catalog
from plugins.module_utils.network.dns.named_conf import NamedConf, ZoneFile
from plugins.module_utils.network.dns.names import absolute, is_within
from plugins.module_utils.network.dns.zone import Zone
from plugins.module_utils.network.dns.zone_edit import edit_zone
from plugins.module_utils.network.workspace import Workspace
from tests.unit.netconfig import dhcp_forms, zone_forms
from tests.unit.netconfig.helpers import NODE, NODE_IP, NODE_MAC, as_bind_reads, contents, is_accepted, write

PIECES = [
    *'"\\;(){}[],.:#$@*/= \t\n\r\0\xff\xb2\x85\x0c-09aZ',
    *("\r\n", "/*", "*/", "//", "\\\n", "\\065", "\\999", "${0,3,n}", "4294967296", "9" * 5000, "null", '""'),
]
SLOW_SECONDS = 5
REFUSED_ON_PURPOSE = ("netmask without gaps", "with CR alone")
# BIND reads the numbers at the start of a $GENERATE range and ignores the rest; we refuse to guess what was meant.
RANGE_WITH_RUBBISH = re.compile(r"cannot make sense of '\d+-\d+(?!(/\d+)?')(?!\d)")


def mutated(text, others, rng):
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(len(text) + 1)
        lines = text.splitlines(True) or [""]
        line = rng.randrange(len(lines))
        foreign = rng.choice(rng.choice(others).splitlines(True) or [""])
        text = rng.choice(
            (
                text[:at] + rng.choice(PIECES) + text[at:],
                text[:at] + rng.choice(PIECES) + text[at + 1 :],
                text[:at] + text[at + rng.choice((1, 2, 5, 30)) :],
                text[:at] + rng.choice(foreign.split() or [""]) + " " + text[at:],
                text[:at] + text[at : at + 12].encode("latin-1").swapcase().decode("latin-1") + text[at + 12 :],
                "".join([*lines[:line], foreign, *lines[line:]]),
                "".join(lines[:line] + lines[line + 1 :]),
                "".join([*lines[:line], lines[line].lstrip(), *lines[line + 1 :]]),
            )
        )
    return text


def edit_records(path, spec):
    catalog = Catalog([ZoneFile("example.com", str(path))])
    plan = dns_plan.make_plan([spec], catalog, replace=False)
    if plan.add or plan.remove:
        zone = catalog.zone(catalog.file_of(spec.name))
        catalog.workspace.apply(edit_zone(catalog.workspace, zone, plan.add, plan.remove, zone.files))
        flush(catalog.workspace)
    return bool(plan.add or plan.remove)


def flush(workspace):
    for path in workspace.changed():
        Path(path).write_bytes(workspace.content(path))


def hosts_of(records):
    return {record for record in records if record[1] in ("A", "AAAA") and is_within(record[0], "example.com")}


def try_zone(path, ask_vendor):
    theirs = ask_vendor and as_bind_reads(path)
    try:
        zone = Zone(Workspace(), str(path), "example.com")
    except GpuFleetError as error:
        assert not theirs or RANGE_WITH_RUBBISH.search(str(error)), "BIND loads it"
        return
    if theirs:
        assert hosts_of(r[:3] for r in zone.records) == hosts_of((absolute(r[0], ""), *r[2:]) for r in theirs[0])
        assert zone.serial == theirs[1]
    before, spec = contents(path.parent), dns_plan.RecordSpec(NODE, "A", NODE_IP)
    if edit_records(path, spec):
        if theirs:
            assert [row[::2] for row in as_bind_reads(path)[0] ^ theirs[0]] == [(f"{NODE}.", "A")]
        assert edit_records(path, spec._replace(present=False))
        assert contents(path.parent) == before
    with contextlib.suppress(GpuFleetError):
        edit_records(path, dns_plan.RecordSpec("compute-0.ocp4.example.com", "A", "", present=False))


def try_named(path, ask_vendor):
    try:
        NamedConf(Workspace(), str(path)).listener()
    except GpuFleetError:
        assert not (ask_vendor and is_accepted("named", path)), "BIND accepts it"


def edit_hosts(file_format, path, spec):
    config = FORMATS[file_format](Workspace(), str(path))
    plan = dhcp_plan.make_plan([spec], config.existing, True, {})
    apply_plan(plan, config)
    flush(config.workspace)
    return plan


def try_dhcp(file_format, path, ask_vendor):
    is_valid = ask_vendor and is_accepted(file_format, path)
    before, spec = contents(path.parent), dhcp_model.HostSpec(NODE, NODE_MAC, NODE_IP, NODE)
    try:
        plan = edit_hosts(file_format, path, spec)
    except GpuFleetError as error:
        assert not is_valid or any(said in str(error) for said in REFUSED_ON_PURPOSE), "the server accepts it"
        return
    if plan.add and not plan.remove:
        assert not is_valid or is_accepted(file_format, path)
        assert edit_hosts(file_format, path, spec._replace(present=False)).remove
        assert contents(path.parent) == before
    peer = dhcp_model.HostSpec("compute-0.ocp4.example.com", NODE_MAC, "192.0.2.77", "compute-0.ocp4.example.com")
    for spec in (peer, peer._replace(present=False)):
        try:
            edit_hosts(file_format, path, spec)
        except GpuFleetError:
            assert not is_valid, "the server accepts it"
        assert not is_valid or is_accepted(file_format, path)


TARGETS = {
    "zone": (list(zone_forms.FORWARD.values()), try_zone),
    "named": ([zone_forms.NAMED_CONF], try_named),
    "isc": (list(dhcp_forms.ISC.values()), lambda *case: try_dhcp("isc", *case)),
    "kea": (list(dhcp_forms.KEA.values()), lambda *case: try_dhcp("kea", *case)),
    "dnsmasq": (list(dhcp_forms.DNSMASQ.values()), lambda *case: try_dhcp("dnsmasq", *case)),
}


def try_one(target, seed, folder, ask_vendor):
    forms, attempt = TARGETS[target]
    rng = random.Random(seed)
    files = dict(rng.choice(forms))
    name = rng.choice(list(files))
    files[name] = mutated(files[name], [text for form in forms for text in form.values()], rng)
    shutil.rmtree(folder, ignore_errors=True)
    started = time.process_time()
    try:
        # The servers stop at a NUL, and dhcpd at byte 255 too, so they read another file than we do.
        is_cut_short = "\0" in files[name] or (target == "isc" and "\xff" in files[name])
        attempt(write(folder, files), ask_vendor and not is_cut_short)
    except Exception as error:
        error.add_note(f"{target}, seed {seed}: {files!r:.1500}")
        raise
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--vendor-every", type=int, default=5, help="how often the vendor's checker is asked")
    arguments = parser.parse_args()
    deadline, findings = time.monotonic() + arguments.seconds, 0
    with tempfile.TemporaryDirectory() as scratch:
        for seed in itertools.count(arguments.first_seed):
            if time.monotonic() > deadline:
                break
            try:
                seconds = try_one(arguments.target, seed, Path(scratch, "case"), seed % arguments.vendor_every == 0)
                assert seconds < SLOW_SECONDS, f"seed {seed} took {seconds:.0f} s"
            except Exception:
                findings += 1
                print(traceback.format_exc(), flush=True)
    print(f"{arguments.target}: {seed - arguments.first_seed} inputs, {findings} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main())
