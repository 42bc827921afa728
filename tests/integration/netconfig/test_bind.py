"""zone_records and dns_records_info against a running BIND."""

import pytest

from lab import site
from lab.servers.bind import REVERSE_ZONE, Bind, DynamicBind, ask
from plugins.module_utils.network.storage import Marker
from tests.support.running import failure_of, run_module, succeeds
from tests.unit.netconfig.helpers import NODE, NODE_IP, both_ways, record, write
from tests.unit.netconfig.zone_forms import NS, PEER, TOP


def started(server):
    server.start()
    return server


def serving(sandbox, declarations, files):
    bind = Bind(sandbox)
    bind.write_files()
    write(bind.folder, {bind.zone_list.name: declarations} | files)
    return started(bind)


def primary(origin, file, more=""):
    return f'zone "{origin}" {{ type primary; file "{file}"; {more} }};\n'


def update(bind, records=None, check=False, **more):
    arguments = {"config": bind.config, "rndc_command": bind.rndc_command(), "records": records or both_ways()}
    return run_module("zone_records", arguments | more, check=check, sandbox=bind.sandbox)


def rndc_that(bind, script):
    """An rndc with a fault. The script sees the verb as $1 and the real program as $RNDC."""
    return ["env", f"RNDC={' '.join(bind.rndc_command())}", "sh", "-c", script, "rndc"]


def serial(bind, zone=site.ZONE):
    return int(bind.query(zone, "SOA")[0].split()[2])


def is_frozen(bind):
    return any("frozen: yes" in bind.rndc("zonestatus", zone) for zone in (site.ZONE, REVERSE_ZONE))


def test_a_batch_is_one_reload_for_each_zone(sandbox):
    bind = started(Bind(sandbox))
    records = [each for n in range(1, 9) for each in both_ways(f"gpu-{n}.{site.CLUSTER_DOMAIN}", f"192.0.2.3{n}")]
    assert succeeds(update(bind, records))["serial"] == serial(bind)
    assert serial(bind, REVERSE_ZONE) == 8 and sandbox.log("named").count("command 'reload") == 2
    assert bind.query("192.0.2.38", "PTR") == [f"gpu-8.{site.CLUSTER_DOMAIN}"]


def test_an_edit_that_is_not_served_is_undone_with_a_higher_serial(sandbox):
    bind = started(Bind(sandbox))
    reverse = bind.files()[1].read_text()
    deaf = rndc_that(bind, '[ "$1" = reload ] || exec $RNDC "$@"')
    assert "live query fails" in failure_of(update(bind, rndc_command=deaf, wait_timeout=1))
    assert bind.files()[1].read_text() == reverse.replace("\t7\t", "\t9\t")


def test_a_failed_reload_takes_back_the_zone_that_had_loaded(sandbox):
    bind = started(Bind(sandbox))
    half = rndc_that(bind, f'[ "$1 $2" != "reload {REVERSE_ZONE}" ] && exec $RNDC "$@"')
    assert "undone" in failure_of(update(bind, rndc_command=half))
    on_disk = int(bind.files()[0].read_text().split("; serial")[0].split()[-1])
    sandbox.wait_until("named", lambda: serial(bind) == on_disk)
    assert bind.query(NODE, "A") == [] and "gpu-1" not in bind.files()[1].read_text()


def test_a_run_killed_before_its_reload_is_finished_by_the_next(sandbox):
    bind = started(Bind(sandbox))
    succeeds(update(bind, rndc_command=None))
    assert succeeds(update(bind, check=True))["changed"] and bind.query(NODE, "A") == []
    assert succeeds(update(bind))["changed"] and bind.query(NODE, "A") == [NODE_IP]


def test_a_removal_killed_before_its_reload_is_planned_and_finished_though_the_file_no_longer_shows_it(sandbox):
    bind = started(Bind(sandbox))
    succeeds(update(bind))
    killer = rndc_that(bind, '[ "$1" = reload ] || exec $RNDC "$@"; kill -KILL $PPID')
    address, pointer = record(value=None, state="absent"), record(NODE_IP, "PTR", None, "absent")
    with pytest.raises(AssertionError, match="crashed"):
        update(bind, [address], rndc_command=killer)
    assert succeeds(update(bind, [address], check=True))["changed"] and bind.query(NODE, "A") == [NODE_IP]
    # The next run has an edit of its own, in another zone.
    succeeds(update(bind, [address, pointer]))
    sandbox.wait_until("named", lambda: not bind.query(NODE, "A"))
    assert not succeeds(update(bind, [address, pointer], check=True))["changed"]


def test_a_serial_that_was_lowered_in_the_file_still_ends_above_the_served_one(sandbox):
    bind = started(Bind(sandbox))
    bind.files()[1].write_text(bind.files()[1].read_text().replace("\t7\t", "\t2\t"))
    succeeds(update(bind))
    assert serial(bind, REVERSE_ZONE) == 8


def test_a_stopped_server_is_found_before_any_edit(sandbox):
    bind = started(Bind(sandbox))
    sandbox.stop("named")
    assert "or is not running" in failure_of(update(bind))
    assert "gpu-1" not in bind.files()[0].read_text()


def test_a_dynamic_zone_keeps_its_updates_and_is_thawed(sandbox):
    bind = started(DynamicBind(sandbox))
    bind.update("update add laptop.example.com 60 A 192.0.2.99")
    stale = bind.files()[0].read_text()
    assert "taken by laptop.example.com" in failure_of(update(bind, [record(value="192.0.2.99")], check=True))
    assert succeeds(update(bind, check=True))["changed"] and bind.files()[0].read_text() == stale

    succeeds(update(bind))
    bind.update("update add phone.example.com 60 A 192.0.2.98")
    assert not succeeds(update(bind))["changed"] and sandbox.log("named").count("command 'freeze") == 2
    sandbox.stop("named")
    Bind.start(bind)
    assert [bind.query(name, "A") for name in (NODE, "laptop.example.com", "phone.example.com")] == [
        [NODE_IP],
        ["192.0.2.99"],
        ["192.0.2.98"],
    ]


def test_a_dynamic_zone_is_thawed_after_a_refusal_by_the_checker(sandbox):
    bind = started(DynamicBind(sandbox))
    assert "was undone" in failure_of(update(bind, [record("ns1.example.com", value=site.SERVICES, state="absent")]))
    assert not is_frozen(bind)


def test_an_undo_keeps_the_updates_that_came_after_the_edit(sandbox):
    bind = started(DynamicBind(sandbox))
    # After the first thaw another client adds a record and deletes our PTR, so that the live query fails.
    commands = "update add laptop.example.com 60 A 192.0.2.99\\nsend\\nupdate delete 31.2.0.192.in-addr.arpa\\nsend\\n"
    script = f"""$RNDC "$@" || exit
        [ "$1 $2" = "thaw {REVERSE_ZONE}" ] && mkdir once || exit 0
        until [ "$(dig +short @{site.SERVICES} -x {NODE_IP} {NODE} | wc -l)" = 2 ]; do sleep 0.1; done
        printf 'server {site.SERVICES}\\n{commands}' | nsupdate -k {bind.folder}/nodes.key"""
    message = failure_of(update(bind, rndc_command=rndc_that(bind, script), wait_timeout=3))
    assert "The edit was undone, with a higher serial" in message and not is_frozen(bind)
    sandbox.wait_until("named", lambda: not bind.query(NODE, "A"))
    assert bind.query("laptop.example.com", "A") == ["192.0.2.99"]


def test_a_persons_freeze_is_respected_and_a_killed_runs_is_lifted(sandbox):
    bind = started(DynamicBind(sandbox))
    bind.rndc("freeze", site.ZONE)
    assert "someone may be editing it" in failure_of(update(bind)) and is_frozen(bind)
    Marker(str(bind.files()[0]), "thaw").set()
    unrelated = [record("gone.example.com", state="absent")]
    assert succeeds(update(bind, unrelated, check=True))["changed"] and is_frozen(bind)
    succeeds(update(bind))
    assert not is_frozen(bind) and bind.query(NODE, "A") == [NODE_IP]


def test_an_inline_signed_zone_is_edited_in_its_unsigned_file(sandbox):
    bind = serving(sandbox, primary(site.ZONE, "db", "dnssec-policy default; inline-signing yes;"), {"db": TOP + NS})
    sandbox.wait_until("named", lambda: bind.query(site.ZONE, "DNSKEY"))
    for number in (1, 2):
        succeeds(update(bind, [record(f"gpu-{number}.example.com", value=f"192.0.2.3{number}")]))
    assert bind.query("gpu-2.example.com", "A") == ["192.0.2.32"]


def test_zones_that_share_their_soa_are_both_reloaded(sandbox):
    files = {"com": f"$INCLUDE common\n{NS}{PEER}", "org": "$INCLUDE common\n", "common": TOP}
    bind = serving(sandbox, primary(site.ZONE, "com") + primary("example.org", "org"), files)
    succeeds(update(bind, [record()]))
    sandbox.wait_until("named", lambda: serial(bind, "example.org") == 42)


def test_only_the_named_view_changes_and_a_query_into_another_is_noticed_first(sandbox):
    views = (
        f"view inside {{ match-clients {{ {site.API}; }}; {primary(site.ZONE, 'in')} }};\n"
        f"view outside {{ {primary(site.ZONE, 'out')} }};\n"
    )
    bind = serving(sandbox, views, {"in": TOP + NS, "out": (TOP + NS).replace(" 41 ", " 7 ")})
    assert "so that queries reach its view" in failure_of(update(bind, [record()], view="inside"))
    assert succeeds(update(bind, [record()], view="inside", source_address=site.API))["serial"] == 42
    assert ask(sandbox, NODE, "A") == []


@pytest.fixture
def awkward_zones(sandbox):
    zones = {site.ZONE: "f", REVERSE_ZONE: "r", f"0/25.{REVERSE_ZONE}": "c", "8.b.d.0.1.0.0.2.ip6.arpa": "six"}
    files = {
        "f": f"{TOP}{NS}*.ocp4 A 192.0.2.5\nlb.ocp4 A 192.0.2.5\n"
        "lab NS ns.example.net.\n$GENERATE 1-60 big A 203.0.113.$\n",
        "r": f"{TOP}0/25 NS ns1.example.com.\n$GENERATE 1-126 $ CNAME $.0/25\n",
        "c": TOP,
        "six": TOP,
    }
    return serving(sandbox, "".join(primary(*zone) for zone in zones.items()), files)


def test_classless_and_nibble_pointers_are_served(awkward_zones):
    succeeds(update(awkward_zones, both_ways() + both_ways(ip="2001:db8::31")))
    # A resolver follows the alias into the other zone; this server leaves that to its client.
    (alias,) = awkward_zones.query(f"31.{REVERSE_ZONE}", "CNAME")
    assert awkward_zones.sandbox.run(["dig", "+short", f"@{site.SERVICES}", alias, "PTR"]).stdout == f"{NODE}.\n"
    assert awkward_zones.query("2001:db8::31", "PTR") == [NODE]
    assert awkward_zones.query(NODE, "AAAA") == ["2001:db8::31"]


def test_queries_alone_see_through_wildcards_aliases_and_delegations(awkward_zones):
    records = [
        *both_ways(),
        record("a.lab.example.com", value="192.0.2.33"),
        record("big.example.com", value="192.0.2.34"),
        record("a.example.org", value="192.0.2.35"),
        record("lb.ocp4.example.com", value="192.0.2.36"),
    ]
    arguments = {"server": site.SERVICES, "records": records, "for_update": True, "on_conflict": "skip"}
    result = succeeds(run_module("dns_records_info", arguments, sandbox=awkward_zones.sandbox))
    assert [(u["zone"], u["record"]) for u in result["updates"]] == [
        (site.ZONE, "gpu-1.ocp4"),
        (f"0/25.{REVERSE_ZONE}", "31"),
    ]
    reasons = {each["name"]: each["reason"] for each in result["refused"]}
    assert "outside every zone" in reasons["a.lab.example.com"] and "outside every zone" in reasons["a.example.org"]
    # An update would overwrite this record, which only has the wildcard's value.
    assert "name is taken by lb.ocp4.example.com A 192.0.2.5 " in reasons["lb.ocp4.example.com"]
    # Its sixty addresses fit only into an answer over TCP.
    assert "name is taken by big.example.com A 203.0.113.1 " in reasons["big.example.com"]
