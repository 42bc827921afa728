"""The order of a repair's steps, and how other runs treat a node that a repair has."""

from dataclasses import asdict

from plugins.module_utils.cluster.repair_record import Fault, RepairRecord
from plugins.plugin_utils.stages.inputs import vms
from plugins.plugin_utils.stages.schedule import items_of, nodes_of
from plugins.plugin_utils.stages.sequences.site import SITE
from tests.support.stages import LOOK, PREFLIGHT, RUN, A, B, Stages

BAD = Fault("replace", "remap failed", "0000:05:00.0", serial="132")
VMS = "passthrough_vm/providers/libvirt"


def assessed(actions):
    stages, nodes = Stages("repair"), [{"name": name, "owned": ""} for name in actions]
    stages.give(PREFLIGHT, "node_join/presence", {"cluster": None, "nodes": nodes}, "_node_presence_info")
    health = {"verdict": "failed", "reason": "", "cards": []}
    plans = {name: asdict(RepairRecord(action, "", [BAD])) | {"guest_gpus": []} for name, action in actions.items()}
    results = [{"name": name, "ok": True, "reason": "", "plan": plans[name], "health": health} for name in actions]
    stages.give(PREFLIGHT, "repair/assess", {"nodes": results}, "_node_repair")
    return stages


def taken(stages):
    return [(item["node"], item["tasks"]) for item in items_of(stages.run, RUN)]


def test_a_node_is_proved_and_uncordoned_before_the_next_is_drained():
    each = ["take_out", "presence", "providers/libvirt", "wait", "gpus", "check", "test", "finish"]
    assert taken(assessed({A: "reboot", B: "swap"})) == [(name, tasks) for name in (A, B) for tasks in each]
    assert taken(assessed({A: "leave", B: "hold"})) == [(B, "take_out")]


def test_the_swap_is_of_the_card_that_the_look_has_found_and_without_a_free_card_there_is_only_a_cordon():
    stages = assessed({A: "swap", B: "swap"})
    found = {"name": A, "ok": True, "reason": "", "existed": True, "bad_gpus": [{"address": "0000:31:00.0"}]}
    stages.give(LOOK, VMS, {"vms": [found, {"name": B, "ok": False, "reason": "No free card."}]}, "gpu_vms")
    [vm] = vms(stages.call(RUN, VMS))
    assert [(gpu["address"], gpu["serial"]) for gpu in vm["bad_gpus"]] == [("0000:31:00.0", "132")]
    assert [tasks for name, tasks in taken(stages) if name == B] == ["take_out"]
    plan = stages.run.nodes[1]["repair"]
    assert plan["action"] == "cordon" and "No free card." in plan["note"]


def test_site_takes_no_step_for_a_node_that_is_out_and_says_why():
    stages = Stages()
    said = {"cluster": None, "nodes": [], "out_for_repair": {A: "It is out for maintenance."}}
    stages.give(LOOK, "node_join/presence", said, "_node_presence_info")
    assert {node["name"] for step in SITE for node in nodes_of(stages.run, step, RUN)} == {B}
    report = stages.report()
    assert report["ok"] and report["nodes"][0]["result"] == "out for repair"
    assert [finding["evidence"] for finding in report["findings"]] == ["It is out for maintenance."]
