"""AMD cards that a cloud or a hypervisor hands to a node as virtual functions."""

from dataclasses import replace

import pytest

from lab.hardware import profile
from lab.standins.nfd import node_features
from plugins.module_utils.errors import GpuFleetError
from plugins.module_utils.gpu.catalogue import Catalogue
from plugins.module_utils.gpu.node_labels import NFD
from plugins.module_utils.kube.custom_resources import apply_changes
from plugins.module_utils.kube.kinds import DEVICE_CONFIG, NFD_RULE, NODE
from plugins.module_utils.stack.amd.device_config import ensure_device_config
from plugins.module_utils.stack.nfd.rules import plan_rule
from tests.unit.operators.fake_cluster import FakeCluster

WHOLE, VIRTUAL = f"{NFD}amd-gpu", f"{NFD}amd-vgpu"
CARD = profile("MI300X").devices[0]
FUNCTION = replace(CARD, device="74b5")
PARAMS = {"namespace": "ns", "spec": {"driver": {"image": "mirror/amd"}}, "driver_version": "7.0", "tenancy": {}}
PARAMS |= {"example": {}, "restart_drivers": False, "drain_check": False, "left_out_nodes": []}


def labels_for(*devices, catalogue=None):
    rules = plan_rule(FakeCluster(), "amd", "nfd", Catalogue(catalogue), True).after["rules"]
    return node_features({}, rules, list(devices), {}).labels


def configured(labels_by_node, *more, **params):
    nodes = (NODE.new(name, metadata={"labels": labels}) for name, labels in labels_by_node.items())
    return ensure_device_config(FakeCluster(*nodes, *more), PARAMS | params, True)


@pytest.mark.parametrize(
    ("devices", "catalogue", "expected"),
    [
        ([FUNCTION], None, {VIRTUAL}),
        ([CARD], None, {WHOLE}),
        # For the second label the operator would load the driver anew, with other parameters.
        ([CARD, FUNCTION], None, {WHOLE}),
        ([FUNCTION], [{"name": "MI300X-VF", "vendor": "amd", "device_id": "74b5"}], {WHOLE}),
    ],
)
def test_a_node_gets_one_of_the_two_labels_that_the_operator_knows(devices, catalogue, expected):
    assert labels_for(*devices, catalogue=catalogue).keys() & {WHOLE, VIRTUAL} == expected


def test_the_rule_is_written_once_and_spares_a_node_that_was_labelled_by_hand():
    cluster = FakeCluster(NODE.new("by-hand", metadata={"labels": {WHOLE: "true"}}))
    runs = [apply_changes(cluster, [plan_rule(cluster, "amd", "nfd", Catalogue(), True)], False) for _ in range(2)]
    assert [run["changed"] for run in runs] == [True, False]
    rules = cluster.get(NFD_RULE, "gpufleet-amd")["spec"]["rules"]
    given = [node_features({}, rules, [FUNCTION], {}, name).labels for name in ("by-hand", "later")]
    assert [VIRTUAL in labels for labels in given] == [False, True]


def test_a_new_device_config_selects_virtual_functions_where_there_are_no_whole_cards():
    scanned = {key: value for key, value in labels_for(FUNCTION).items() if key != VIRTUAL}
    for labels in (labels_for(FUNCTION), scanned):
        shown = str(configured({"azure": labels, "plain": labels_for()}, nodes=["azure"])["diff"])
        assert VIRTUAL in shown and WHOLE not in shown


def test_a_node_that_no_device_config_would_serve_is_refused_before_it_reboots():
    nodes = {"azure": labels_for(FUNCTION), "metal": labels_for(CARD)}
    with pytest.raises(GpuFleetError, match=f"azure.*virtual functions.*second DeviceConfig.*{VIRTUAL}"):
        configured(nodes, nodes=["azure", "metal"])
    assert WHOLE in str(configured(nodes, nodes=["metal"])["diff"])
    both = [
        DEVICE_CONFIG.new(
            f"config-{age}", "ns", metadata={"creationTimestamp": age}, spec={"selector": {label: "true"}}
        )
        for age, label in (("1", WHOLE), ("2", VIRTUAL))
    ]
    assert configured(nodes, *both, nodes=["azure", "metal"])["name"] == "ns/config-1"
