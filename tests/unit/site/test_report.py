import html.parser

from plugins.plugin_utils.report.summary import page, summary
from tests.support.stages import DIAGNOSIS, LOOK, RUN, A, B, Stages, node, outcomes

MARKUP = '"><img src=x onerror=alert(1)><script>'
NFD, LIBVIRT = "nfd/operator", "passthrough_vm/providers/libvirt"


def changes(stages):
    return [change["change"] for change in stages.report()["changes"]]


def test_a_node_is_failed_at_the_stage_that_says_so_and_the_other_passes():
    stages = Stages()
    stages.give(RUN, "nfd/labels", outcomes(a="", b="no card"))
    tested = {"recorded": [A], "nodes": [{"name": A, "ok": True, "reason": "", "result": "passed", "cards": 2}]}
    stages.give(RUN, "smoke_test/test", tested, "gpu_smoke_test")
    assert stages.results() == ["CUDA passed", "FAILED at nfd"] and not stages.report()["ok"]
    lines = summary(stages.report())
    assert (
        lines[1] == f"  ERROR (nfd) {B}: no card."
        and lines[-1] == "FAILED: the run. 1 of 2 nodes failed, 1 change, 1 error."
    )


def test_a_node_passes_although_the_host_that_called_for_it_is_failed_at_the_end():
    stages = Stages()
    stages.give(RUN, "nfd/labels", outcomes(a="no card", b=""))
    stages.alive.remove(A)
    assert stages.results() == ["FAILED at nfd", "done, not tested"]


def test_a_step_for_the_whole_cluster_fails_every_node_and_is_told_once():
    stages = Stages()
    stages.give(RUN, NFD, {"failed": True, "msg": "no catalog"})
    assert stages.results() == ["FAILED at nfd"] * 2
    assert [finding["object"] for finding in stages.report()["findings"]] == [f"{A}, {B}"]


def test_a_run_does_not_take_preflights_look_for_a_deed():
    look, run, plan = {"steps": ["create Namespace x"], "csv": "nfd.1"}, Stages(), Stages("plan", predicts=True)
    run.give(LOOK, NFD, look)
    plan.give(RUN, NFD, look)
    assert changes(run) == run.report()["operators"] == run.report()["stages"] == [] and changes(plan) == look["steps"]
    run.alive.clear()
    assert run.results() == ["FAILED early"] * 2


def test_markup_and_control_codes_in_any_text_stay_text():
    class Tags(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("img", "script", "link") and "onerror" not in dict(attributes)

    stages = Stages()
    stages.give(RUN, NFD, {"steps": [MARKUP]})
    stages.give(RUN, "nfd/labels", outcomes(b=f"{MARKUP}\x1b[2J"))
    report = stages.report(
        {"nodes": [{"name": MARKUP, "model": MARKUP, "allocatable": {MARKUP: 1}, "requested": {}, "free": {MARKUP: 1}}]}
    )
    Tags().feed(page(report))
    assert page(report).count("&lt;script&gt;") == 6 and "\x1b" not in "".join(summary(report))


def test_what_could_not_be_read_does_not_pass():
    stages = Stages("verify")
    stages.give(RUN, "verify/tenancy", {"failed": True, "msg": "403"}, "gpu_tenancy_info")
    assert not stages.report()["ok"] and stages.report()["findings"][0]["evidence"] == "403"


def test_a_plan_lists_the_restart_of_a_changed_vm_and_keeps_its_neighbours_steps():
    def answer(*vms):
        return {
            "vms": [
                {"name": name, "ok": True, "reason": "", "actions": own, "drift": drift} for name, own, drift in vms
            ]
        }

    drain = {
        "name": A,
        "ok": True,
        "reason": "",
        "verdict": "drainable",
        "actions": ["cordon it"],
        "costs": ["ns/job ends."],
    }
    nodes = [node(A, passthrough_vm_apply_drift=True), node(B)]
    plan, run = Stages("plan", nodes, predicts=True), Stages("site", nodes)
    for stages, phase in ((plan, RUN), (run, LOOK)):
        stages.give(phase, LIBVIRT, answer((A, [], ["cpus"]), (B, ["define it"], [])), "gpu_vms")
        stages.give(phase, LIBVIRT, answer((A, ["shut it down"], [])), "gpu_vms", goal="stopped")
        stages.give(phase, "passthrough_vm/drain", {"nodes": [drain]}, "_node_drain")
    assert changes(plan) == ["cordon it", "on kvm: shut it down", "on kvm: start it", "on kvm: define it"]
    assert (plan.report()["reboots"], plan.report()["findings"][0]["evidence"]) == ([A], "ns/job ends.")
    assert plan.report()["drain_forecast"] == [{"node": A, "verdict": "drainable", "blockers": []}]
    assert run.report()["reboots"] == changes(run) == []


def test_a_plan_lists_the_stale_pointers_that_replace_deletes():
    stale = {"name": "1.2.0.192.in-addr.arpa", "type": "PTR", "value": "old.example.com"}
    result = {"refused": [], "removed": [stale], "requests": [f"delete {stale['name']}. IN PTR older.example.com."]}
    stages = Stages("plan", predicts=True)
    stages.give(RUN, "dns_records/providers/bind", result, "zone_records")
    assert changes(stages) == [f"remove PTR record {stale['name']}: old.example.com", *result["requests"]]


def health(name, *verdicts, cause=None):
    def findings(verdict):
        return [] if verdict == "healthy" else [{"id": "xid", "evidence": MARKUP, "remedy": "Do this."}]

    cards = [
        {"address": "0:1", "serial": MARKUP, "uuid": None, "verdict": v, "findings": findings(v)} for v in verdicts
    ]
    own = [{"id": cause, "evidence": "403", "remedy": "Ask."}] if cause else []
    return {"name": name, "verdict": [*verdicts, "unknown"][0], "reason": "bad", "cards": cards, "findings": own}


def test_a_failed_card_fails_its_node_and_a_degraded_one_is_a_warning():
    stages = Stages()
    result = {"nodes": [health(A, "failed", "healthy"), health(B, "degraded")]}
    stages.give(RUN, "gpu_health/check", result, "gpu_health_info")
    report = stages.report()
    assert stages.results() == ["FAILED at gpu_health", "done, not tested"]
    assert [(own["id"], own["severity"]) for own in report["findings"]] == [("xid", "error"), ("xid", "warning")]
    assert [card["hypervisor"] for card in report["nodes"][0]["cards"]] == ["kvm", "kvm"]
    assert "<script" not in page(report) and page(report).count('class="card is-') == 3


def test_nodes_that_could_not_be_checked_are_one_warning():
    stages = Stages()
    result = {"nodes": [health(name, cause="exec-forbidden") for name in (A, B)]}
    stages.give(RUN, "gpu_health/check", result, "gpu_health_info")
    report = stages.report()
    assert report["ok"] and [own["object"] for own in report["findings"]] == [f"{A}, {B}"]
    assert [row["health"] for row in report["nodes"]] == ["unknown"] * 2


def test_load_is_a_step_only_with_a_level_and_each_card_says_what_became_of_it():
    stages = Stages()
    assert "gpu_health/load" not in stages.steps(RUN)
    stages.description.given = ["gpu_health_level"]
    busy, stuck = ({"result": result, "reason": MARKUP, "cards": ["0:1"]} for result in ("busy", "not-run"))
    nodes = [
        {"name": A, "ok": True, "reason": "", "tested": [], "omitted": [busy], "health": health(A, "healthy")},
        {"name": B, "ok": False, "reason": "no run", "tested": [], "omitted": [stuck], "health": health(B, "failed")},
    ]
    stages.give(RUN, "gpu_health/load", {"level": "long", "recorded": [], "nodes": nodes}, "_gpu_load_test")
    stages.give(RUN, "gpu_health/check", {"nodes": [health(A, "healthy")]}, "gpu_health_info")
    report = stages.report()
    assert stages.results() == ["done, not tested", "FAILED at gpu_health"]
    assert [own["id"] for own in report["findings"]] == ["gpu_health", "xid", "load-test-busy"]
    assert [row["cards"][0]["untested"]["result"] for row in report["nodes"]] == ["busy", "not-run"]
    assert "<script" not in page(report)


def test_a_dead_card_is_named_where_it_has_kept_its_node_from_offering_its_gpus():
    stages = Stages()
    stages.give(RUN, "nvidia_operator/gpus", outcomes(a="1 of its 2 GPUs", b="no driver"))
    result = {"nodes": [health(A, "failed"), health(B, cause="pod-not-running")]}
    stages.give(DIAGNOSIS, "gpu_health/check", result, "gpu_health_info")
    assert stages.results() == ["FAILED at nvidia_operator"] * 2
    assert [own["id"] for own in stages.report()["findings"]] == ["nvidia_operator", "nvidia_operator", "xid"]
