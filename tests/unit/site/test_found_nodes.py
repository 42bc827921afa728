"""The variables and the consent of nodes that a run finds in the cluster."""

import pytest

from plugins.plugin_utils.stages.records import Description, Record
from plugins.plugin_utils.stages.run import Run
from tests.support.stages import A, B, node

RESTART = "nvidia_operator_restart_drivers"


def found(name, **more):
    return {"name": name, "vendor": "nvidia", "model": "L4", "gpu_count": 2, **more}


def run_with(nodes, named=(), given=(), machine_sets=(), **for_all):
    unnamed = node(A, gpu_node_provider="existing", gpu_node_gpus=None, **for_all)
    description = Description(
        "stack", named_nodes=list(named), unnamed_node=unnamed, consent={RESTART: False}, given=list(given)
    )
    return Run(description, [Record("nfd", None, details={"found_nodes": nodes, "machine_sets": machine_sets})], [])


def test_the_inventory_speaks_only_for_the_nodes_that_it_names():
    run = run_with([found(A), found("other")], [node(A, gpu_sharing_mode="mps"), node(B)])
    seen = [(own["name"], own["model"], own["gpu_count"], own["settings"]["gpu_sharing"]["mode"]) for own in run.batch]
    assert seen == [(A, "T4", 1, "mps"), ("other", "L4", 2, None)]
    assert run.left_out == [B]


@pytest.mark.parametrize(
    ("named", "for_all", "given", "consent"),
    [
        ((), {}, (), False),
        ((), {RESTART: "true"}, (), True),
        ((), {RESTART: True}, ["stack_node_selector"], [A, "other"]),
        ([node(A, **{RESTART: True})], {}, (), [A]),
        ([node(A, **{RESTART: False})], {RESTART: True}, (), ["other"]),
    ],
)
def test_consent_holds_for_the_nodes_that_have_it(named, for_all, given, consent):
    assert run_with([found(A), found("other")], named, given, **for_all).consent == {RESTART: consent}


def test_a_node_that_the_selector_leaves_out_takes_no_step_and_gives_no_consent():
    run = run_with([found(A), found("other", is_left_out=True)], given=["stack_node_selector"], **{RESTART: True})
    assert ([own["name"] for own in run.batch], run.left_out, run.consent) == ([A], ["other"], {RESTART: [A]})


def test_a_look_at_a_machine_set_foresees_its_nodes():
    sets = [found("l4", machine_set="ocp-l4", ok=True, missing=2), found("bad", machine_set="x", ok=False, missing=1)]
    assert [(own["name"], own["model"]) for own in run_with([], machine_sets=sets).batch] == [
        ("ocp-l4-new-1", "L4"),
        ("ocp-l4-new-2", "L4"),
    ]
