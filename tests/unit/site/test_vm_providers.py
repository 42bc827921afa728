"""What the stages make of a VM provider's row and of its answers."""

from dataclasses import replace

import pytest

from plugins.plugin_utils import providers
from plugins.plugin_utils.inventory import InventoryError
from plugins.plugin_utils.stages.inputs import stage_data
from tests.support.stages import LOOK, PREFLIGHT, A, B, Stages, node

ABSENT = {"registered": False, "ready": False, "drained_for": "", "version": "", "asking": False, "owned": ""}
PLATFORM = {"type": "VSphere", "infrastructure_name": "ocp4-x7k2p", "spec": {}}
STEP, MODULE = "passthrough_vm/providers/ovirt", "_ovirt_gpu_vm_info"


@pytest.fixture
def new_provider(monkeypatch):
    """A row is all that the stages need: this one gives oVirt's name every trait."""
    traits = {"chooses_host": True, "is_per_node": False, "boot_image": "vmware", "platform": "VSphere"}
    row = replace(providers.MACHINE_PROVIDERS["ovirt"], server=providers.CONTROLLER, collection="", **traits)
    monkeypatch.setitem(providers.MACHINE_PROVIDERS, "ovirt", row)
    monkeypatch.setattr(providers, "PROVIDERS", [row if own.name == "ovirt" else own for own in providers.PROVIDERS])


def looked(*nodes, presence=ABSENT):
    stages = Stages(nodes=list(nodes))
    result = {"cluster": None, "platform": PLATFORM, "nodes": [presence | {"name": own["name"]} for own in nodes]}
    stages.give(LOOK, "node_join/presence", result, "_node_presence_info")
    return stages


def made(name, **more):
    return {"name": name, "ok": True, "reason": "", "actions": ["make it"], "drift": [], **more}


def test_only_a_provider_that_chooses_the_host_needs_no_hypervisor(new_provider):
    assert node(A, gpu_node_provider="ovirt", gpu_node_hypervisor=" ")["hypervisor"] is None
    with pytest.raises(InventoryError, match="gpu_node_hypervisor is not set"):
        node(A, gpu_node_hypervisor=" ")


def test_nodes_with_and_without_a_host_share_one_call_with_their_image_and_the_platform(new_provider):
    anywhere = node(A, gpu_node_provider="ovirt", gpu_node_hypervisor="")
    stages = looked(anywhere, node(B, gpu_node_provider="ovirt", gpu_node_hypervisor="ESX-1"))
    assert {own["platform"] for own in stage_data(stages.call(PREFLIGHT, "preflight/cluster"))["expected_nodes"]} == {
        "VSphere"
    }
    images = {"qemu": [], "vmware": [{"release": "9.6"}]}
    boot = {"images_problem": "It names no qemu image.", "images_by_platform": images}
    stages.give(LOOK, "passthrough_vm/locate", boot, "_node_boot_info")
    data = stage_data(stages.call(LOOK, STEP, "present"))
    assert [(vm["name"], vm["host"]) for vm in data["vms"]] == [(A, None), (B, "esx-1")]
    assert (data["server"], data["cluster_images"], data["platform"]) == ("localhost", images["vmware"], PLATFORM)

    stages.give(LOOK, STEP, {"vms": [made(A), made(B)]}, MODULE, "present")
    assert [record.changes for record in stages.records[-2:]] == [["on ovirt: make it"], ["on esx-1: make it"]]


def test_a_node_without_a_host_fails_when_the_ignition_cannot_be_read(new_provider):
    stages = looked(node(A, gpu_node_provider="ovirt", gpu_node_hypervisor=""))
    stages.give(LOOK, "passthrough_vm/locate", {"failed": True, "msg": "No Ignition."}, "_node_boot_info")
    assert stages.failures()[0] == "passthrough_vm: No Ignition."


def test_a_named_cards_model_is_that_of_the_vms_own_host(new_provider):
    stages = looked(node(A, gpu_node_provider="ovirt", gpu_node_gpus=["31:00.0"]))
    card = {"address": "0000:31:00.0", "vendor": "nvidia"}
    cards = [card | {"host": "other", "model": "T4"}, card | {"host": "kvm", "model": "L40S"}]
    stages.give(LOOK, STEP, {"vms": [made(A, host="kvm", gpus=[card["address"]])], "cards": cards}, MODULE, "present")
    assert stages.run.nodes[0]["model"] == "L40S"


@pytest.mark.parametrize("is_at_work", [False, True])
def test_a_node_whose_vm_another_provider_has_is_refused_unless_it_is_at_work(is_at_work):
    presence = ABSENT | {"registered": is_at_work, "ready": is_at_work}
    stages = looked(node(A, gpu_node_provider="ovirt"), node(B), presence=presence)
    managed = [{"name": name, "running": False} for name in (A, B)]
    stages.give(LOOK, STEP, {"vms": [made(A)], "managed": managed}, MODULE, "present")
    refused = {record.node: record.reason for record in stages.run.failures}
    assert list(refused) == [B] * (not is_at_work)
    assert is_at_work or f"{B} has a stopped VM on ovirt" in refused[B]
