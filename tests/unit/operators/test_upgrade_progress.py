import threading
import time

import pytest

from plugins.module_utils.cluster.operators import GPU_OPERATOR
from plugins.module_utils.kube.kinds import CLUSTER_POLICY, CSV, NODE, POD, SUBSCRIPTION
from plugins.module_utils.kube.objects import timestamp
from plugins.module_utils.stack.nvidia import upgrade, upgrade_progress
from plugins.module_utils.stack.nvidia.labels import UPGRADE_STATE
from plugins.module_utils.stack.nvidia.upgrade_progress import wait_for_drivers
from tests.unit.operators.fake_cluster import FakeCluster

READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def operand(app):
    return POD.new(app, "gpu", metadata={"labels": {"app": app}}, spec={"nodeName": "a"}, status=READY)


def with_pinned_driver():
    labels = {"nvidia.com/cuda.driver-version.full": "580.95.05"}
    node = NODE.new("a", metadata={"labels": labels}, status={"allocatable": {"nvidia.com/gpu": "1"}})
    return FakeCluster(node, operand("nvidia-operator-validator"), operand("nvidia-driver-daemonset"))


def wait(cluster):
    return wait_for_drivers(cluster, {"a": "580.95.05"}, "gpu", 120, [cluster.objects[2]["metadata"]["uid"]])["a"]


def test_a_pinned_driver_is_not_done_before_the_new_operator_has_restarted_it():
    cluster = with_pinned_driver()
    labels = cluster.objects[0]["metadata"]["labels"]
    threading.Timer(1, labels.update, [{UPGRADE_STATE: "upgrade-failed"}]).start()
    assert "upgrade failed" in wait(cluster).reason


def test_a_driver_that_the_new_operator_leaves_alone_is_done(monkeypatch):
    monkeypatch.setattr(upgrade_progress, "OPERATOR_ACTS_WITHIN", 0)
    assert wait(with_pinned_driver()).ok


def installed(csv_age, policy_age):
    """With a pinned driver whose pod is an hour old. The ages are in seconds."""

    def ago(seconds):
        return timestamp(time.time() - seconds)

    cluster = with_pinned_driver()
    cluster.objects[0]["metadata"]["labels"]["feature.node.kubernetes.io/pci-10de.present"] = "true"
    cluster.objects[2]["metadata"]["creationTimestamp"] = ago(3600)
    driver = {"repository": "r", "image": "i", "version": "580.95.05", "upgradePolicy": {"autoUpgrade": True}}
    writes = [{"time": ago(policy_age), "fieldsV1": {"f:spec": {}}}, {"time": ago(0), "fieldsV1": {"f:status": {}}}]
    metadata, release = {"creationTimestamp": ago(7200), "managedFields": writes}, f"{GPU_OPERATOR}.v26.3.3"
    cluster.add(
        CLUSTER_POLICY.new("policy", metadata=metadata, spec={"driver": driver}),
        CSV.new(release, "gpu", metadata={"creationTimestamp": ago(csv_age)}),
        SUBSCRIPTION.new("gpu", "gpu", spec={"name": GPU_OPERATOR}, status={"installedCSV": release}),
    )
    return cluster


@pytest.mark.parametrize(
    ("csv_age", "policy_age", "driver", "waits"),
    [
        pytest.param(5, 7200, {}, True, id="rerun after the operator was replaced"),
        pytest.param(7200, 5, {}, True, id="rerun after the policy was patched"),
        pytest.param(7200, 7200, {"kernel_module_type": "open"}, True, id="a change that keeps the version"),
        pytest.param(600, 600, {}, False, id="changes that the operator has had the time to act on"),
    ],
)
def test_a_restart_that_is_still_to_come_is_awaited(monkeypatch, csv_age, policy_age, driver, waits):
    monkeypatch.setattr(upgrade, "upgrade_operator", lambda *_: None)
    cluster = installed(csv_age, policy_age)
    threading.Timer(1, cluster.objects[0]["metadata"]["labels"].update, [{UPGRADE_STATE: "upgrade-failed"}]).start()
    params = {
        "version": None,
        "driver": driver,
        "driver_classes": [],
        "left_out_nodes": [],
        "nodes": [{"name": "a", "model": "T4"}],
        "restart_drivers": False,
        "force_eviction": False,
        "drain_check": False,
        "wait_timeout": 120,
    }
    [node] = upgrade.upgrade(cluster, params, check_mode=False)["nodes"]
    assert ("upgrade failed" in node["reason"], node["ok"]) == (waits, not waits)
