"""Which steps a run takes, and for which nodes."""

import pytest

from plugins.plugin_utils.stages.schedule import Tags
from tests.support.stages import DIAGNOSIS, LOOK, PREFLIGHT, RUN, A, B, Stages, node, outcomes

BIND, NFD, LIBVIRT = "dns_records/providers/bind", "nfd/operator", "passthrough_vm/providers/libvirt"
CLUSTER = {"cluster": {"domain": "example.com", "version": "4.21.3"}, "vendors": {}, "obstacles": []}


def names(call):
    return [own["name"] for own in call.nodes]


def test_a_node_that_fails_is_left_out_of_later_stages_and_diagnosed():
    stages = Stages()
    stages.give(RUN, "node_join/approve", outcomes(a="", b="it never asked"))
    assert names(stages.call(RUN, NFD)) == [A] and names(stages.call(DIAGNOSIS, "diagnosis/diagnose")) == [B]
    assert stages.failures() == ["", "node_join: it never asked"]


def test_a_refusal_in_the_look_stops_all_nodes_but_not_the_look():
    stages = Stages()
    stages.give(LOOK, BIND, outcomes(b="the name is taken"))
    assert names(stages.call(LOOK, BIND)) == [A] and names(stages.call(LOOK, NFD)) == [A, B]
    assert stages.steps(RUN) == stages.steps(DIAGNOSIS) == [] and all(stages.failures())
    assert stages.results() == ["not started", "FAILED at dns_records"]


def test_an_unreachable_server_stops_only_its_nodes():
    stages = Stages(nodes=[node(A), node(B, dns_records_host="other")])
    stages.give(LOOK, BIND, {"unreachable": True, "msg": "no route"})
    assert names(stages.call(RUN, NFD)) == [B] and stages.failures() == [
        "dns_records: On ns: It is unreachable: no route",
        "",
    ]


@pytest.mark.parametrize(("result", "goes_on"), [({}, False), ({"is_intended": True}, True)])
def test_a_plan_goes_on_past_a_clash_but_not_past_the_wrong_cluster(result, goes_on):
    stages = Stages("plan", predicts=True)
    stages.give(PREFLIGHT, "preflight/cluster", {"failed": True, "msg": "no", **result}, "_cluster_check")
    assert (NFD in stages.steps(RUN)) == goes_on and not stages.report()["ok"]


def test_a_host_that_ansible_has_failed_takes_along_the_nodes_that_it_called_for():
    stages = Stages(skipped=["preflight"])
    stages.alive.remove(A)
    assert stages.steps(RUN) == [] and A in stages.failures()[1]


def test_a_host_that_ansible_has_failed_in_the_look_stops_the_run():
    stages = Stages()
    stages.alive.remove(B)
    assert stages.steps(RUN) == [] and not stages.report()["ok"]


@pytest.mark.parametrize(
    ("look", "is_called"), [(None, True), ({}, False), ({"changed": True}, True), ({"steps": ["reload"]}, True)]
)
def test_a_server_is_called_again_only_if_its_look_foresaw_work(look, is_called):
    stages = Stages()
    if look is not None:
        stages.give(LOOK, BIND, look)
    assert (BIND in stages.steps(RUN)) == is_called and NFD in stages.steps(RUN)


@pytest.mark.parametrize(
    ("only", "skipped", "looked_at", "run"),
    [
        (["nfd"], [], {"nfd"}, {"nfd"}),
        (["nfd"], ["preflight"], set(), {"nfd"}),
        (["smoke_test"], [], set(), {"recipes", "smoke_test"}),
        (
            ["preflight"],
            ["dns_records", "dhcp_reservations", "passthrough_vm", "gpu_tenancy", "entitlement"],
            {"nfd", "recipes", "nvidia_operator"},
            set(),
        ),
        (["other"], [], set(), set()),
    ],
)
def test_tags_choose_stages_with_their_looks(only, skipped, looked_at, run):
    stages = Stages(only=only, skipped=skipped)
    assert [{step.partition("/")[0] for step in stages.steps(phase)} for phase in (LOOK, RUN)] == [looked_at, run]
    assert bool(stages.steps(PREFLIGHT)) == ("preflight" not in skipped)


@pytest.mark.parametrize(
    ("phase", "step", "module", "result"),
    [
        (PREFLIGHT, "preflight/cluster", "_cluster_check", CLUSTER | {"vendors": {A: "amd", B: "amd"}}),
        (
            RUN,
            "nfd/labels",
            "_gpu_node_wait",
            {"nodes": [own | {"vendor": "amd"} for own in outcomes(a="", b="")["nodes"]]},
        ),
    ],
)
def test_labels_tell_the_vendor_only_where_the_inventory_does_not(phase, step, module, result):
    stages = Stages(nodes=[node(A), node(B, gpu_node_gpus=["0000:33:00.0"])])
    assert names(stages.call(RUN, "amd_operator/operator")) == [], "it is listed, in case"
    stages.give(phase, step, result, module)
    assert [names(stages.call(RUN, f"{vendor}_operator/operator")) for vendor in ("nvidia", "amd")] == [[A], [B]]


def test_changed_vms_are_restarted_one_after_the_other():
    stages = Stages(nodes=[node(host, passthrough_vm_apply_drift=True) for host in (A, B)], only=["passthrough_vm"])
    turn = ["passthrough_vm/drain", "node_join/presence", LIBVIRT, LIBVIRT, "passthrough_vm/restore"]
    assert stages.steps(RUN)[-10:] == turn * 2
    vms = [{"name": host, "ok": True, "reason": "", "drift": drift} for host, drift in ((A, []), (B, ["cpus"]))]
    stages.give(LOOK, LIBVIRT, {"vms": vms}, "gpu_vms")
    assert stages.steps(RUN) == ["passthrough_vm/restore", *turn] and names(stages.call(RUN, turn[0])) == [B]


def test_a_failure_outside_the_inventory_fails_every_host():
    stages = Stages()
    stages.give(RUN, "gpu_tenancy/proof", outcomes(a="", b="", c="it leaks"))
    assert stages.failures() == ["gpu_tenancy on c.example.com: it leaks"] * 2 and not stages.report()["ok"]


def test_a_lost_host_does_not_take_along_the_nodes_whose_calls_it_has_made():
    server = {"gpu_node_provider": "redfish", "gpu_node_mac": "52:54:00:00:00:01"}
    stages = Stages(nodes=[node(A, **server), node(B)], skipped=["preflight"])
    for step in (BIND, "dhcp_reservations/providers/isc"):
        stages.give(RUN, step, {})
    stages.alive.remove(A)
    assert names(stages.call(RUN, NFD)) == [B] and stages.failures()[1] == ""


@pytest.mark.parametrize(("only", "is_selected"), [("all", False), ("remove", True), ("never", True), ("x", False)])
def test_a_role_under_the_tag_never_runs_when_another_of_its_tags_is_named(only, is_selected):
    assert Tags([only], [], ["never", "remove"]).select("") == is_selected


def test_what_an_earlier_role_foresaw_does_not_excuse_a_removal_from_its_check():
    stages = Stages("remove", predicts=True)
    deleted = [own | {"costs": []} for own in outcomes(a="", b="")["nodes"]]
    stages.give(RUN, "node_remove/delete", {"nodes": deleted}, "_node_drain")
    assert "node_remove/gone" not in stages.steps(RUN)
    stages.description.attempt += 1
    assert "node_remove/gone" in stages.steps(RUN)


def test_an_upgrade_that_fails_for_one_vendor_does_not_begin_for_the_other():
    stages = Stages("upgrade", [node(A), node(B, gpu_node_vendor="amd")])
    stages.description.given += ["nvidia_operator_version", "amd_operator_version"]
    assert "amd_operator/upgrade_operator" in stages.steps(RUN)
    stages.give(RUN, "nvidia_operator/upgrade_operator", {"failed": True, "msg": "the CSV has failed"})
    assert stages.steps(RUN) == [] and all(stages.failures())


def test_a_name_server_that_does_not_answer_stops_only_its_nodes():
    stages = Stages(nodes=[node(A, dns_records_provider="external"), node(B)])
    silent = {"refused": [{"name": A, "reason": "no answer"}], "requests": [], "answered": False}
    stages.give(LOOK, "dns_records/providers/external", silent, "dns_records_info")
    assert names(stages.call(RUN, NFD)) == [B]


def test_a_node_that_has_joined_takes_no_step_before_nfd_beside_one_that_we_make():
    stages = Stages(nodes=[node(A, gpu_node_provider="existing"), node(B)])
    stages.alive.reverse()
    for phase in (LOOK, RUN):
        steps = stages.steps(phase)
        assert BIND in steps and LIBVIRT in steps
        assert [step for step in steps[: steps.index(NFD)] if names(stages.call(phase, step)) != [B]] == []
        assert names(stages.call(phase, NFD)) == [A, B]


def test_a_node_that_should_have_joined_and_has_not_stops_the_run():
    stages = Stages(nodes=[node(A, gpu_node_provider="existing"), node(B)])
    stages.give(PREFLIGHT, "preflight/cluster", CLUSTER | {"missing": {A: "no such Node"}}, "_cluster_check")
    assert stages.results() == ["FAILED at preflight", "not started"]
