"""Which nodes `stack` takes, fails, waits for and leaves out."""

import pytest

from plugins.module_utils.gpu.pci_scan import scanned_label
from plugins.module_utils.kube.kinds import DAEMON_SET, NFD_INSTANCE, NODE, POD
from plugins.module_utils.stack.nfd.finding import find_gpu_nodes
from tests.unit.operators.fake_cluster import FakeCluster

NFD = "feature.node.kubernetes.io/"
SEEN = {f"{NFD}system-os_release.ID": "rhcos"}
CARD = SEEN | {f"{NFD}pci-10de.present": "true"}
MASTER, WORKER = ({f"node-role.kubernetes.io/{role}": ""} for role in ("master", "worker"))


def node(name, labels, ready=True, taints=()):
    item = NODE.new(
        name, spec={"taints": list(taints)}, status={"conditions": [{"type": "Ready", "status": str(ready)}]}
    )
    item["metadata"]["labels"] = labels
    return item


def nfd(*on_nodes, wanted=None):
    status = {"observedGeneration": 1, "desiredNumberScheduled": wanted or len(on_nodes)}
    pods = [POD.new(f"nfd-worker-{name}", "nfd", spec={"nodeName": name}) for name in on_nodes]
    instance = NFD_INSTANCE.new("instance", "nfd")
    instance["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    return [instance, DAEMON_SET.new("nfd-worker", "nfd", status=status), *pods]


def search(*objects, check_mode=False):
    params = {"label_selector": None, "catalogue": [], "wait_timeout": 0}
    result = find_gpu_nodes(FakeCluster(*objects), params, check_mode)
    return {own["name"]: own["ok"] for own in result["nodes"]}, result["unseen"], result["warnings"]


def test_a_compact_clusters_node_is_taken_and_those_that_run_no_worker_are_not_waited_for():
    others = [node("master", MASTER), node("windows", {"kubernetes.io/os": "windows"}), node("off", {}, ready=False)]
    assert search(node("a", CARD | MASTER | WORKER), node("b", SEEN), *others, *nfd("a", "b")) == ({"a": True}, [], [])


def test_a_node_on_which_nfd_has_no_worker_is_named_and_not_waited_for():
    assert search(node("a", CARD), node("b", {}), *nfd("a")) == ({"a": True}, ["b"], [])


@pytest.mark.parametrize("workers", [nfd("a", "b"), nfd("a", wanted=2), nfd()[:1]], ids=["runs", "is due", "no set"])
def test_a_node_whose_labels_never_come_fails_but_not_in_a_plan(workers):
    objects = [node("a", CARD), node("b", {}), *workers]
    assert search(*objects) == ({"a": True, "b": False}, [], [])
    assert search(*objects, check_mode=True) == ({"a": True}, ["b"], [])


def test_the_label_that_people_set_for_sr_iov_is_no_sign_of_nfd():
    assert search(node("a", {f"{NFD}network-sriov.capable": "true"}), *nfd("a"))[0] == {"a": False}


def test_a_plan_does_not_rule_out_an_amd_card_that_nfd_has_no_rule_for_yet():
    labels = SEEN | {f"{NFD}pci-1002.present": "true"}
    scanned = dict.fromkeys(map(scanned_label, ("amd", "nvidia")), "true")
    nodes = [node("a", labels), node("video", labels | scanned), node("c", SEEN)]
    assert search(*nodes, *nfd("a", "video", "c"), check_mode=True) == ({}, ["a"], [])


def test_a_gpu_node_that_is_not_ready_fails():
    assert search(node("a", CARD, ready=False))[0] == {"a": False}


@pytest.mark.parametrize(
    "item",
    [
        node("a", CARD | {"nvidia.com/gpu.workload.config": "vm-passthrough"}),
        node("a", CARD | {"nvidia.com/gpu.deploy.operands": "false"}),
        node("a", CARD, ready=False, taints=[{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]),
        node("a", SEEN | {f"{NFD}pci-1200_1002.present": "true"}),
    ],
)
def test_a_node_that_is_to_get_no_driver_is_left_out_with_a_warning(item):
    found, _, [warning] = search(item)
    assert found == {} and warning.startswith("a is left out")
