from lab.api import path_of
from lab.brownfield import NAMESPACES, TRACKING
from lab.scenarios import KVM_1
from tests.support.servers import (
    assert_a_limited_run_changes_nothing,
    assert_gpu_node,
    assert_operators_run_and_cuda_passed,
    molecule_lab,
    objects,
)

lab = molecule_lab("brownfield")
KINDS = ("Namespace", "OperatorGroup", "Subscription", "NodeFeatureDiscovery", "NodeFeatureRule", "ClusterPolicy")


def test_the_node_works_with_the_operators_that_were_there():
    assert_gpu_node(lab, "gpu-1.ocp4.example.com", "192.0.2.31", KVM_1, ["10de:26b9", "10de:22ba"], gpus=1)
    assert_operators_run_and_cuda_passed(lab, times=1)


def test_the_audit_log_shows_no_write_to_anything_of_argos():
    owned = [
        path_of(kind, item["metadata"]["name"], item["metadata"].get("namespace", ""))
        for kind in KINDS
        for item in lab.cluster.api.list(kind)
        if TRACKING in item["metadata"].get("annotations", {})
    ]
    written = {entry["requestURI"].partition("?")[0].removesuffix("/status") for entry in lab.cluster.writes()}
    assert len(owned) == 9 and written and written.isdisjoint(owned)


def test_all_that_was_added_to_the_operators_is_one_rule():
    added = [
        (entry["verb"], entry["objectRef"]["resource"])
        for entry in lab.cluster.writes()
        if entry["objectRef"].get("apiGroup", "").endswith(("nvidia.com", "operators.coreos.com", "openshift.io"))
    ]
    assert added == [("create", "nodefeaturerules")]
    rules = objects(lab, "nfd.openshift.io/v1alpha1", "NodeFeatureRule", NAMESPACES["nfd"])
    assert sorted(rules) == ["gpufleet-nvidia", "t4"]


def test_the_alerts_stand_beside_argos_objects():
    assert [rule["metadata"]["name"] for rule in lab.cluster.api.list("PrometheusRule")] == ["gpufleet-monitoring"]


def test_a_run_for_one_node_leaves_the_others_as_they_were():
    assert_a_limited_run_changes_nothing(lab)
