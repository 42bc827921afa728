"""The model of a node that has no driver, from the labels that NFD makes of the collection's rules."""

import pytest

from lab.hardware import BMC_VIDEO, NVSWITCH, profile
from lab.nfd_rules import run_rules
from lab.nodes import PciDevice
from lab.standins.nfd import node_features
from plugins.module_utils.gpu.catalogue import Catalogue
from plugins.module_utils.gpu.node_reader import read_gpu_node
from plugins.module_utils.kube.custom_resources import ANY_SCHEMA
from plugins.module_utils.kube.kinds import NFD_INSTANCE, NFD_RULE, NODE
from plugins.module_utils.stack.nfd.instance import ensure_instance
from plugins.module_utils.stack.nfd.labelled import ScanWait
from tests.unit.operators.fake_cluster import FakeCluster

ES1000, RADEON_IN_CPU = PciDevice("1002", "515e", "0300"), PciDevice("1002", "164e", "0300")
W7900 = PciDevice("1002", "7448", "0300")
OWN_MODELS = [{"name": "W7900", "vendor": "amd", "device_id": "7448"}]


def cards(*models):
    return [device for model in models for device in profile(model).devices]


@pytest.fixture(autouse=True)
def any_schema(monkeypatch):
    monkeypatch.setattr("plugins.module_utils.stack.nfd.instance.schema_of", lambda *_: ANY_SCHEMA)


def after_the_stage(spec):
    cluster = FakeCluster(NFD_INSTANCE.new("site", "nfd", metadata={"creationTimestamp": "2026"}, spec=spec))
    params = {"example": {}, "namespace": "nfd", "spec": {}, "left_out_nodes": []}
    ensure_instance(cluster, {**params, "vendors": ["nvidia", "amd"], "catalogue": OWN_MODELS}, False)
    return cluster, [rule for item in cluster.items(NFD_RULE) for rule in item["spec"]["rules"]]


def node_with(labels):
    return NODE.new("n", metadata={"labels": labels})


@pytest.mark.parametrize("fields", ["vendor", "class, vendor", "vendor, device", "class", "device, subsystem_device"])
@pytest.mark.parametrize(
    ("devices", "seen"),
    [
        (cards("L40S", "L40S"), ("nvidia", "L40S", 2)),
        ([*cards(*["H200"] * 8), NVSWITCH, ES1000], ("nvidia", "H200", 8)),
        (cards(*["A16"] * 4), ("nvidia", "A16", 4)),
        (cards("T4", "L4", "L4"), ("nvidia", None, 3)),
        ([PciDevice("10de", "ffff", "0302"), *cards("T4")], ("nvidia", None, 2)),
        ([*cards("MI300X", "MI300X"), RADEON_IN_CPU], ("amd", "MI300X", 2)),
        ([PciDevice("1002", "74b5", "1200")], ("amd", "MI300X", 1)),
        ([*cards("MI300X"), PciDevice("1002", "74b5", "1200")], ("amd", "MI300X", None)),
        ([PciDevice("1002", "ffff", "1200")], ("amd", None, 1)),
        ([W7900], ("amd", "W7900", 1)),
        ([W7900, RADEON_IN_CPU], ("amd", "W7900", None)),
        ([ES1000], (None, None, None)),
        ([RADEON_IN_CPU], (None, None, None)),
        ([], (None, None, None)),
    ],
)
def test_vendor_model_and_count_are_known_whatever_nfd_puts_into_its_own_labels(fields, devices, seen):
    spec = {"workerConfig": {"configData": f"sources: {{pci: {{deviceLabelFields: [{fields}]}}}}"}}
    labels = node_features(spec, after_the_stage(spec)[1], [BMC_VIDEO, *devices], {}).labels
    gpus = read_gpu_node(node_with(labels), Catalogue(OWN_MODELS))
    assert (gpus.vendor, gpus.model, gpus.physical_count) == seen


def test_a_vgpu_hosts_virtual_functions_are_not_counted():
    function = {"class": "0302", "vendor": "10de", "device": "2236", "subsystem_device": "1482"}
    devices = [{**function, "sriov_totalvfs": "32"}, *[function] * 32]
    assert read_gpu_node(node_with(run_rules(after_the_stage({})[1], devices, "n").labels)).physical_count == 1


@pytest.mark.parametrize(
    ("spec", "comes"),
    [
        ({}, True),
        ({"labelWhiteList": "^pci-"}, False),
        ({"workerConfig": {"configData": "core: {featureSources: [cpu]}"}}, False),
    ],
)
def test_the_scan_is_awaited_only_where_it_comes(spec, comes):
    cluster, rules = after_the_stage(spec)
    before, after = (node_with(node_features(spec, own, [BMC_VIDEO], {}).labels) for own in ([], rules))
    assert (ScanWait(cluster).is_pending(before), ScanWait(cluster).is_pending(after)) == (comes, False)
    assert not ScanWait(FakeCluster()).is_pending(before)
