"""What the stages make of a VM provider's row and of its answers."""

import pytest

from plugins.plugin_utils.stages.inputs import stage_data
from tests.support.stages import LOOK, PREFLIGHT, A, B, Stages, node

ABSENT = {"registered": False, "ready": False, "drained_for": "", "version": "", "asking": False, "owned": ""}
PLATFORM = {"type": "VSphere", "infrastructure_name": "ocp4-x7k2p", "spec": {}}
STEP, MODULE = "passthrough_vm/providers/vsphere", "_vsphere_vms"


def on_vsphere(host, **typed):
    return node(host, **{"gpu_node_provider": "vsphere", "gpu_node_hypervisor": "esx-1"} | typed)


def looked(*nodes, presence=ABSENT):
    stages = Stages(nodes=list(nodes))
    result = {"cluster": None, "platform": PLATFORM, "nodes": [presence | {"name": own["name"]} for own in nodes]}
    stages.give(LOOK, "node_join/presence", result, "_node_presence_info")
    return stages


def made(name, **more):
    return {"name": name, "ok": True, "reason": "", "actions": ["make it"], "drift": [], **more}


def test_the_nodes_of_all_hosts_share_one_call_with_their_image_and_the_platform():
    stages = looked(on_vsphere(A), on_vsphere(B, gpu_node_hypervisor="ESX-2"))
    expected = stage_data(stages.call(PREFLIGHT, "preflight/cluster"))["expected_nodes"]
    assert [own["platform"] for own in expected] == ["VSphere", "VSphere"]
    images = {"qemu": [], "vmware": [{"release": "9.6"}]}
    boot = {"images_problem": "It names no qemu image.", "images_by_platform": images}
    stages.give(LOOK, "passthrough_vm/locate", boot, "_node_boot_info")
    data = stage_data(stages.call(LOOK, STEP, "present"))
    assert [(vm["name"], vm["host"]) for vm in data["vms"]] == [(A, "esx-1"), (B, "esx-2")]
    assert (data["server"], data["cluster_images"], data["platform"]) == ("localhost", images["vmware"], PLATFORM)

    stages.give(LOOK, STEP, {"vms": [made(A), made(B)]}, MODULE, "present")
    assert [record.changes for record in stages.records[-2:]] == [["on esx-1: make it"], ["on esx-2: make it"]]


def test_a_named_cards_model_is_that_of_the_vms_own_host():
    stages = looked(on_vsphere(A, gpu_node_gpus=["31:00.0"]))
    card = {"address": "0000:31:00.0", "vendor": "nvidia"}
    cards = [card | {"host": "other", "model": "T4"}, card | {"host": "esx-1", "model": "L40S"}]
    stages.give(LOOK, STEP, {"vms": [made(A, host="esx-1", gpus=[card["address"]])], "cards": cards}, MODULE, "present")
    assert stages.run.nodes[0]["model"] == "L40S"


@pytest.mark.parametrize("is_at_work", [False, True])
def test_a_node_whose_vm_another_provider_has_is_refused_unless_it_is_at_work(is_at_work):
    presence = ABSENT | {"registered": is_at_work, "ready": is_at_work}
    stages = looked(on_vsphere(A), node(B), presence=presence)
    managed = [{"name": name, "running": False} for name in (A, B)]
    stages.give(LOOK, STEP, {"vms": [made(A)], "managed": managed}, MODULE, "present")
    refused = {record.node: record.reason for record in stages.run.failures}
    assert list(refused) == [B] * (not is_at_work)
    assert is_at_work or f"{B} has a stopped VM on vsphere" in refused[B]
