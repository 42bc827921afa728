"""What the first half of `stack` makes of the cluster's check, the MachineSets and the search for nodes."""

import pytest

from plugins.plugin_utils.stages.inputs import stage_data
from plugins.plugin_utils.stages.schedule import items_of
from tests.support.stages import DIAGNOSIS, PREFLIGHT, RUN, A, Stages, node

SETS, SELECTOR = "gpu_machine_sets", "stack_node_selector"
CLUSTER = {"cluster": {"domain": "example.com", "version": "4.20.1"}, "vendors": {}, "obstacles": []}


def stack(*given, sequence="stack_nodes", **options):
    stages = Stages(sequence, **options)
    own = stages.description
    own.nodes, own.unnamed_node, own.given = [], node(A, gpu_node_provider="existing"), list(given)
    return stages


def make_set(stages, **own):
    entry = {"name": "t4", "machine_set": "ocp-t4", "ok": True, "reason": "", "changes": [], "state": "present"}
    stages.give(RUN, f"{SETS}/sets", {"sets": [entry | {"nodes": []} | own]}, "gpu_machine_set")


def find(stages, *names, **more):
    cards = {"ok": True, "reason": "", "vendor": "nvidia", "model": "T4", "gpu_count": 1}
    found = {"nodes": [cards | {"name": name} for name in names], "others": [], "unseen": [], "without_gpu": []}
    stages.give(RUN, "stack/find", found | {"selected": 3} | more, "_gpu_node_search")
    return {record.node: record.reason for record in stages.run.failures}


def test_a_plan_leaves_out_the_nodes_that_a_scale_down_removes():
    stages = stack(SETS, predicts=True)
    make_set(stages, nodes=["a"], leaving=["b"])
    assert (find(stages, "a", "b"), [own["name"] for own in stages.run.nodes]) == ({}, ["a"])


def test_a_set_whose_node_shows_no_gpu_fails():
    stages = stack(SETS)
    make_set(stages, nodes=["b"])
    stages.give(RUN, "nfd/operator", {})
    assert "no GPU that an operator knows on b" in find(stages, "a", without_gpu=["b", "worker"])["ocp-t4"]
    report = stages.report()
    assert (report["ok"], [row["name"] for row in report["nodes"]]) == (False, ["a"])


@pytest.mark.parametrize("has_nfd", [True, False])
def test_a_set_whose_node_nfd_does_not_look_at_fails_unless_the_tags_leave_nfd_out(has_nfd):
    stages = stack(SETS)
    make_set(stages, nodes=["b"])
    if has_nfd:
        stages.give(RUN, "nfd/operator", {})
    assert list(find(stages, unseen=["b"])) == ["ocp-t4"] * has_nfd


def test_nodes_that_nfd_has_not_looked_at_are_not_said_to_lack_a_gpu():
    assert "NFD has not looked at a" in find(stack(only=["smoke_test"]), unseen=["a"])[None]


@pytest.mark.parametrize(("own", "is_guarded"), [({}, True), ({"ok": False}, False), ({"state": "absent"}, False)])
def test_with_no_node_only_a_set_that_can_get_one_needs_the_guard(own, is_guarded):
    first, second = stack(SETS), stack(SETS, sequence="stack")
    make_set(first, **own)
    second.records, second.description.attempt = first.records, 1
    assert ("gpu_tenancy/guard" in second.steps(RUN)) == is_guarded


def test_a_selector_that_the_cluster_refuses_stops_the_run_before_any_change():
    stages = stack(SETS, SELECTOR)
    stages.give(PREFLIGHT, "stack/selector", {"failed": True, "msg": "not a selector"}, "_gpu_node_search")
    assert items_of(stages.run, RUN) == []


@pytest.mark.parametrize(
    ("given", "options", "checked"),
    [
        ([], {}, []),
        (["nvidia_operator_source", "amd_operator_source", "amd_operator_kmm_source"], {}, []),
        (["nvidia_operator_gpu_timeout", "amd_operator_channel"], {}, ["amd_operator"]),
        (["nvidia_operator_version"], {"predicts": True}, ["nvidia_operator"]),
        (["nvidia_operator_version"], {"only": ["preflight"]}, ["nvidia_operator"]),
        (["nvidia_operator_version"], {"only": ["nfd"]}, []),
        (["entitlement_certificate", "entitlement_state"], {}, []),
    ],
)
def test_only_the_stages_that_have_settings_are_checked_before_nfd(given, options, checked):
    steps = stack(*given, **options).steps(PREFLIGHT)
    assert steps == ["preflight/pauses", "preflight/cluster", *(f"{stage}/settings" for stage in checked)]


@pytest.mark.parametrize("sequence", ["stack_nodes", "stack_absent"])
def test_an_existing_node_that_the_cluster_lacks_stops_the_run(sequence):
    stages = stack(sequence=sequence)
    stages.give(PREFLIGHT, "preflight/cluster", CLUSTER | {"missing": {A: "no such Node"}}, "_cluster_check")
    assert items_of(stages.run, RUN) == [] and "no such Node" in stages.failures()[0]


@pytest.mark.parametrize(
    ("given", "tests", "proves"), [((), True, True), ((), False, False), ([SELECTOR], True, False)]
)
def test_a_set_gets_a_node_for_its_proof_only_if_the_run_will_test_it(given, tests, proves):
    stages = stack(SETS, *given)
    stages.description.tests = tests
    assert stage_data(stages.call(RUN, f"{SETS}/sets"))["test_follows"] == proves


@pytest.mark.parametrize(
    ("own", "still_there", "is_excused"),
    [({}, [], True), ({}, ["b"], False), ({"autoscaled": False}, [], False), ({"awaits_proof": True}, [], False)],
    ids=["scaled down", "lost its card", "fixed size", "unproved"],
)
def test_a_node_that_the_autoscaler_takes_during_the_run_is_no_failure(own, still_there, is_excused):
    first, stages = stack(SETS), stack(SETS, sequence="stack")
    make_set(first, **{"nodes": ["a", "b"], "autoscaled": True, "awaits_proof": False} | own)
    find(first, "a", "b")
    stages.records, stages.description.attempt = first.records, 1
    stages.give(RUN, "nvidia_operator/gpus", {"nodes": [{"name": "b", "ok": False, "reason": "There is no Node b"}]})
    if "stack/gone" in stages.steps(DIAGNOSIS):
        found = {"nodes": [{"name": "a", "ok": True, "reason": ""}], "unseen": [], "without_gpu": still_there}
        stages.give(DIAGNOSIS, "stack/gone", found, "_gpu_node_search")
    report = stages.report()
    assert (report["ok"], len(report["nodes"])) == ((True, 1) if is_excused else (False, 2))
    assert [found["id"] for found in report["findings"]] == ["scaled-down" if is_excused else "nvidia_operator"]
