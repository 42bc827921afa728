"""Whole calls of gpu_machine_set, on a cluster that has no controller."""

import copy
import time

import pytest

from lab import clouds
from plugins.module_utils.kube.kinds import INFRASTRUCTURE, NODE
from plugins.module_utils.kube.objects import timestamp
from plugins.module_utils.machines.machine_sets.autoscaling import KEEP
from plugins.module_utils.machines.machine_sets.machine_api import CLUSTER_AUTOSCALER, MACHINE_SET, NAMESPACE
from plugins.module_utils.machines.machine_sets.operation import gpu_machine_set
from plugins.module_utils.machines.owners import MACHINE
from tests.unit.operators.fake_cluster import FakeCluster

SET, T4 = "ocp4-x7k2p-gpu-t4", {"name": "t4", "instance_type": "g4dn.xlarge"}
RANGE = T4 | {"max_replicas": 3}


@pytest.fixture
def cluster():
    status = {"platformStatus": {"type": "AWS"}, "infrastructureName": clouds.CLUSTER_ID}
    return FakeCluster(INFRASTRUCTURE.new("cluster", status=status), clouds.worker_set("AWS", "us-east-1a"))


def call(cluster, entry, **options):
    params = {"sets": [entry], "expect_taint": None, "discard_data": False, "proofs_only": False, "prove": True}
    [result] = gpu_machine_set(cluster, params | {"wait": False, "wait_timeout": 0} | options, False, "proof")["sets"]
    return result


def add_node(cluster, name, ready=True, minutes=60, notes=None):
    """A Machine of the set, whose Node has been in that state for so long."""
    template = copy.deepcopy(cluster.get(MACHINE_SET, SET)["spec"]["template"])
    template["metadata"]["name"], since = name, timestamp(time.time() - 60 * minutes)
    machine = MACHINE.new(name, NAMESPACE, **template, status={"phase": "Running", "nodeRef": {"name": name}})
    status = {"conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": since}]}
    metadata = {"creationTimestamp": timestamp(0), "annotations": notes or {}}
    cluster.add(machine, NODE.new(name, metadata=metadata, status=status))


@pytest.mark.parametrize("options", [{"wait": False}, {"wait": True, "prove": False}])
def test_no_node_is_bought_or_kept_for_a_proof_that_cannot_follow(cluster, options):
    assert call(cluster, RANGE, **options)["ok"]
    assert cluster.get(MACHINE_SET, SET)["spec"]["replicas"] == 0
    add_node(cluster, "a")
    again = call(cluster, RANGE, **options)
    assert (again["changes"], again["awaits_proof"], again["nodes"]) == ([], True, ["a"])


def test_a_node_that_is_still_kept_after_the_tests_is_named(cluster):
    call(cluster, RANGE)
    add_node(cluster, "a", notes=KEEP)
    assert "a is kept from the autoscaler" in call(cluster, RANGE, proofs_only=True)["reason"]


@pytest.mark.parametrize(
    ("replicas", "minutes", "is_waited_for"),
    [(2, 60, False), (2, 3, True), (3, 60, True)],
    ids=["down", "boots", "grows"],
)
def test_a_node_that_has_long_been_down_is_not_waited_for(cluster, replicas, minutes, is_waited_for):
    call(cluster, T4 | {"replicas": 2})
    add_node(cluster, "a")
    add_node(cluster, "b", ready=False, minutes=minutes)
    result = call(cluster, T4 | {"replicas": replicas}, wait=True)
    assert (result["ok"], result["nodes"]) == (False, ["a"])
    assert result["reason"].startswith("Not yet" if is_waited_for else "Node b has not been Ready since")


def test_without_an_infrastructure_the_worker_sets_tell_the_cloud():
    cluster = FakeCluster(clouds.worker_set("GCP", "us-central1-a"))
    result = call(cluster, T4 | {"instance_type": "g2-standard-4"})
    assert (result["ok"], result["machine_set"], cluster.writes) == (True, SET, ["create MachineSet"])


def test_a_cluster_autoscaler_that_cannot_exist_is_not_tried(cluster):
    cluster.serves = lambda kind: kind != CLUSTER_AUTOSCALER
    assert "has no ClusterAutoscalers" in call(cluster, RANGE)["reason"]
    assert cluster.writes == ["create MachineSet", "create MachineAutoscaler"]
