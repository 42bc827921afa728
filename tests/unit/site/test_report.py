import html.parser

from plugins.filter.report_html import report_html
from plugins.filter.report_summary import report_summary
from plugins.plugin_utils.report.document import document

NODES = [{"host": n, "name": n, "fqdn": n, "ip": "192.0.2.1", "vendor": "nvidia", "provider": "manual"} for n in "ab"]
MARKUP = '"><img src=x onerror=alert(1)><script>'


def report(survivors="ab", kind="run", **variables):
    return document(kind, NODES, variables, {"a": {}, "b": {}}, list(survivors))


def results(done):
    return [node["result"] for node in done["nodes"]]


def outcomes(**by_node):
    return {"nodes": [{"name": name, "ok": not reason, "reason": reason} for name, reason in by_node.items()]}


def test_a_node_is_failed_at_the_stage_that_says_so_and_the_other_passes():
    tested = {"recorded": ["a"], "nodes": [{"name": "a", "ok": True, "reason": "", "result": "passed", "cards": 2}]}
    done = report("a", nfd_result=outcomes(a="", b="no card"), smoke_test_result=tested)
    assert results(done) == ["CUDA passed", "FAILED at nfd"] and not done["ok"]
    assert report_summary(done)["findings"] == ["ERROR (nfd) b: no card."]


def test_a_step_for_the_whole_cluster_fails_every_node_and_is_told_once():
    done = report("", __nfd_install={"failed": True, "msg": "no catalog"})
    assert results(done) == ["FAILED at nfd"] * 2 and [finding["object"] for finding in done["findings"]] == ["a, b"]


def test_a_run_does_not_take_preflights_look_for_a_deed():
    look = {"predicted": True, "steps": ["create Namespace x"], "csv": "nfd.1"}
    assert report("", __nfd_install=look)["changes"] == [] and results(report("")) == ["FAILED early"] * 2
    assert [change["change"] for change in report(kind="plan", __nfd_install=look)["changes"]] == look["steps"]


def test_markup_in_any_text_stays_text():
    class Tags(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("img", "script", "link") and "onerror" not in dict(attributes)

    gpus = {
        "nodes": [{"name": MARKUP, "model": MARKUP, "allocatable": {MARKUP: 1}, "requested": {}, "free": {MARKUP: 1}}]
    }
    page = report_html(
        report("a", nfd_result=outcomes(b=MARKUP), __nfd_install={"steps": [MARKUP]}, __report_gpus=gpus)
    )
    Tags().feed(page)
    assert page.count("&lt;script&gt;") == 6


def test_what_could_not_be_read_does_not_pass():
    done = report(kind="verification", gpu_tenancy_audit={"failed": True, "msg": "403"})
    assert not done["ok"] and done["findings"][0]["id"] == "unknown"


def test_a_plan_lists_the_restart_of_a_changed_vm_and_keeps_its_neighbours_steps():
    nodes = [node | {"provider": "libvirt", "hypervisor": "kvm"} for node in NODES]

    def answer(**actions):
        vms = [{"name": name, "reason": "", "actions": own} for name, own in actions.items()]
        return {"predicted": True, "vms": vms}

    drain = {"ok": True, "reason": "", "verdict": "drainable", "actions": ["cordon it"], "costs": ["ns/job ends."]}
    restarted = {
        "__passthrough_vm_first_answer": answer(a=[], b=["define it"]),
        "__passthrough_vm_called": answer(a=["shut it down"]),
        "__passthrough_vm_restart": ["shut it down", "start it"],
        "__passthrough_vm_drain": {"predicted": True, "nodes": [drain]},
    }
    plan, run = (document(kind, nodes, {}, {"a": restarted, "b": {}}, ["a", "b"]) for kind in ("plan", "run"))
    changes = ["cordon it", "on kvm: shut it down", "on kvm: start it", "on kvm: define it"]
    assert [change["change"] for change in plan["changes"]] == changes
    assert (plan["reboots"], plan["findings"][0]["evidence"]) == (["a"], "ns/job ends.")
    assert plan["drain_forecast"] == [{"node": "a", "verdict": "drainable", "blockers": []}]
    assert run["reboots"] == run["changes"] == []


def test_a_plan_lists_the_stale_pointers_that_replace_deletes():
    stale = {"name": "1.2.0.192.in-addr.arpa", "type": "PTR", "value": "old.example.com"}
    result = {"refused": [], "removed": [stale], "requests": [f"delete {stale['name']}. IN PTR older.example.com."]}
    of_host = {"a": {"__dns_records_batches": {"a": ["a"]}, "dns_records_result": result}}
    changes = [change["change"] for change in document("plan", NODES[:1], {}, of_host, ["a"])["changes"]]
    assert changes == [f"remove PTR record {stale['name']}: old.example.com", *result["requests"]]
