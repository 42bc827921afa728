"""The pod's script in a real shell with the stand-in tools, and the decisions before and after it."""

import json

import pytest

from lab import load_container
from lab.containers import made_up_cards
from lab.hardware import profile
from plugins.module_utils.gpu.dra import NO_DRA
from plugins.module_utils.gpu.node import GpuNode
from plugins.module_utils.gpu.node_labels import LOAD_TEST_ANNOTATION
from plugins.module_utils.insight.health.card import Card, Finding
from plugins.module_utils.insight.health.load import dcgm, pods
from plugins.module_utils.insight.health.load.outliers import Fleet
from plugins.module_utils.insight.health.load.record import Entry, Reading, entry_for, read_record, record_patch
from plugins.module_utils.insight.health.load.selection import Selection, select
from plugins.module_utils.insight.health.probe import Output, outputs_in

DCGM_3, BAD = "example.com/dcgm:3.3.9-1-ubi9", Finding("dcgm-52", "failed", "replace", "bad memory")
NODE = {"metadata": {"name": "n"}}


def readings(models, conditions, level="long", image=None):
    made = made_up_cards("n", [device for model in models for device in profile(model).devices], conditions)
    cards = [Card(own.profile.vendor, own.address, str(own.uuid), own.serial, own.name) for own in made]
    tool = pods.TOOLS[cards[0].vendor]
    pod = pods.load_pod(NODE, Selection(cards), level, image or tool.IMAGE, 60, {"metadata": {"name": "x"}}, ())
    _, log = load_container.run(pods.image_of(pod), pod["spec"]["containers"][0]["command"], made)
    return list(tool.read(outputs_in(log, pods.MARK), level, cards).values())


def found(reading):
    return [(own.id, own.verdict, own.action) for own in reading.findings] or reading.obstacle


@pytest.mark.parametrize("image", [dcgm.IMAGE, DCGM_3])
def test_dcgm_blames_a_card_only_for_its_own_faults(image):
    planted = ["sram-threshold", "load-bad-memory", "load-hot", "load-no-memory", "x8", "no-persistence"]
    own = readings(["L4"] * 7, {index: [name] for index, name in enumerate(planted)}, image=image)
    assert list(map(found, own)) == [
        [("dcgm-118", "failed", "replace")],
        [("dcgm-52", "failed", "replace")],
        [("dcgm-40", "degraded", "none")],
        "memory: Couldn't allocate at least 75.0% of GPU memory on GPU 3",
        *[""] * 3,
    ]
    assert list(own[6].figures) == ["GFLOPS", "host to GPU GB/s", "GPU to host GB/s"]


def test_each_model_has_a_run_of_its_own_and_skipped_tests_are_no_pass():
    crashed, sound, unknown = readings(["T4", "L4", "RTX-PRO-6000"], {0: ["load-crashes"]}, "medium")
    assert "Unable to complete diagnostic" in crashed.obstacle
    assert (found(sound), sound.is_unsupported, unknown.is_unsupported) == ("", False, True)


def report(test):
    return json.dumps({"DCGM Diagnostic": {"test_categories": [{"category": "Hardware", "tests": [test]}]}})


PASSED = {"entity_group_id": 1, "entity_id": 0, "status": "Pass"}
OF_NO_CARD = {"status": "Fail", "warnings": [{"warning": "?", "error_id": 58, "error_category": 10}]}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "sh: dcgmi: not found",
        '{"DCGM Diagnostic": {"test_categories": []}}',
        report({"name": "memory", "results": [PASSED]})[:-9],
        report({"name": "memory", "results": [{**PASSED, "entity_id": 1}]}),
        report({"name": "memory", "results": [{**PASSED, "status": "Fail"}]}),
        report({"name": "memory", "results": [PASSED], "test_summary": OF_NO_CARD}),
    ],
)
def test_output_without_a_clear_result_is_neither_a_pass_nor_a_fault(text):
    outputs = {"list": Output("0, 00000000:3A:00.0\n", 0), "diag 0,1": Output(text, 0)}
    [reading] = dcgm.read(outputs, "medium", []).values()
    assert reading.obstacle and not reading.findings


@pytest.mark.parametrize("model", ["MI210", "MI300X"])
def test_amds_runner_gets_the_recipes_of_the_model(model):
    sound, weak = readings([model] * 2, {1: ["load-weak"]})
    assert (found(sound), found(weak), weak.obstacle) == ("", [("rvs-gst_single", "degraded", "none")], "")
    assert list(sound.figures) == ["gst_single-action GFLOPS"]
    assert "aborted" in readings([model], {0: ["load-crashes"]}, "quick")[0].obstacle


def card(number, **more):
    return Card(**{"vendor": "nvidia", "address": f"a{number}", "uuid": f"u{number}", "serial": "s", **more})


def entry(own, level="long", findings=(), figures=None):
    return Entry.of(own, level, "then", "image", Reading(list(findings), figures or {}))


def recorded(node, cards, *entries):
    patch = record_patch(node, cards, entries)
    return {"metadata": {"name": "n", **patch["metadata"]}} if patch else node


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        (("long", [BAD]), ("quick", []), ("long", "failed")),
        (("long", [BAD]), ("long", []), ("long", "healthy")),
        (("long", []), ("quick", []), ("long", "healthy")),
        (("long", []), ("quick", [BAD]), ("quick", "failed")),
    ],
)
def test_only_a_test_as_heavy_clears_a_failure(first, second, kept):
    cards = [card(0)]
    [own] = read_record(recorded(recorded(NODE, cards, entry(cards[0], *first)), cards, entry(cards[0], *second)))
    assert (own.level, own.verdict) == kept


def test_a_result_follows_its_card_also_while_a_bad_one_is_away():
    node = recorded(NODE, [card(0), card(1)], entry(card(0), findings=[BAD]), entry(card(1)))
    stored = read_record(recorded(node, [card(2)], entry(card(2))))
    back = [card(0, address="moved", serial=None), card(1), card(2)]
    assert [own and own.verdict for own in (entry_for(c, back, stored) for c in back)] == ["failed", None, "healthy"]
    twins = [card(0), card(0, address="other")]
    assert [bool(entry_for(own, twins, stored)) for own in twins] == [True, False]


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1, "cards": [1, {}]}', '{"format": 1, "cards": null}'])
def test_a_damaged_record_is_no_test(text):
    assert read_record({"metadata": {"annotations": {LOAD_TEST_ANNOTATION: text}}}) == []


@pytest.mark.parametrize(
    ("figure", "values", "last", "outliers"),
    [
        ("GFLOPS", [100, 101, 99, 80], {}, ["a3"]),
        ("GFLOPS", [100, 101, 50], {}, []),
        ("GFLOPS", [100, 100, 100, 100, 90], {}, []),
        ("GFLOPS", [100, 100, 100, 100, 150], {}, []),
        ("GFLOPS", [120, 110, 100, 90, 80], {}, []),
        ("GFLOPS", [100, 101, 99, 100, 40, 45], {}, ["a4", "a5"]),
        ("GFLOPS", [100, 101, 99, 100, 50], {"model": "T4"}, []),
        ("host to GPU GB/s", [25, 25, 25, 20], {}, []),
        ("host to GPU GB/s", [25, 25, 25, 25, 12], {"link": "3 x16"}, []),
        ("host to GPU GB/s", [25, 25, 25, 25, 12], {}, ["a4"]),
    ],
)
def test_an_outlier_is_far_below_enough_like_cards(figure, values, last, outliers):
    cards = [*map(card, range(len(values) - 1)), card(len(values) - 1, **last)]
    entries = [entry(own, figures={figure: value}) for own, value in zip(cards, values, strict=True)]
    Fleet([recorded(NODE, cards, *entries)]).apply("n", cards)
    assert [own.address for own in cards if own.verdict == "degraded"] == outliers


WHOLE, SLICE = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"


@pytest.mark.parametrize(
    ("sharing", "offered", "held", "first", "expected"),
    [
        ("none", {WHOLE: 2}, {WHOLE: 1}, {}, {WHOLE: 1}),
        ("none", {WHOLE: 2}, {WHOLE: 2}, {}, ["busy", "busy"]),
        ("none", {WHOLE: 8}, {WHOLE: 1}, {}, ["busy", "busy"]),
        ("none", {}, {}, {"is_in_use": True}, ["busy", "not-run"]),
        ("time-slicing", {f"{WHOLE}.shared": 8}, {}, {}, {f"{WHOLE}.shared": 8}),
        ("time-slicing", {WHOLE: 8}, {WHOLE: 1}, {}, ["busy", "busy"]),
        ("mps", {WHOLE: 8}, {WHOLE: 1}, {}, ["busy", "busy"]),
        ("mps", {WHOLE: 8}, {}, {}, ["skipped", "skipped"]),
        ("mig", {WHOLE: 1, SLICE: 7}, {SLICE: 1}, {"is_mig": True}, {WHOLE: 1}),
        ("mig", {WHOLE: 1, SLICE: 7}, {WHOLE: 1}, {"is_mig": True}, ["skipped", "busy"]),
        ("vgpu", {WHOLE: 2}, {}, {}, ["skipped", "skipped"]),
    ],
)
def test_a_card_is_tested_only_if_the_pod_can_have_all_of_it(sharing, offered, held, first, expected):
    cards = [card(0, **first), card(1)]
    user = {"metadata": {"name": "job"}, "spec": {"containers": [{"resources": {"limits": held}}]}}
    gpus = GpuNode("n", "nvidia", advertised=offered, sharing=sharing)
    chosen = select(cards, cards, gpus, [user] if held else [], NO_DRA)
    assert (chosen.limits if chosen.cards else [result for result, _ in chosen.omitted.values()]) == expected
