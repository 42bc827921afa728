import threading

from plugins.module_utils.kube.kinds import NODE, POD
from plugins.module_utils.nvidia import upgrade_progress
from plugins.module_utils.nvidia.upgrade_progress import driver_pod_uids, wait_for_drivers
from tests.unit.operators.fake_cluster import FakeCluster

READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def operand(app):
    return POD.new(app, "gpu", metadata={"labels": {"app": app}}, spec={"nodeName": "a"}, status=READY)


def with_pinned_driver():
    labels = {"nvidia.com/cuda.driver-version.full": "580.95.05"}
    node = NODE.new("a", metadata={"labels": labels}, status={"allocatable": {"nvidia.com/gpu": "1"}})
    return FakeCluster(node, operand("nvidia-operator-validator"), operand("nvidia-driver-daemonset"))


def wait(cluster):
    return wait_for_drivers(cluster, {"a": "580.95.05"}, "gpu", 120, driver_pod_uids(cluster, "gpu"))["a"]


def test_a_pinned_driver_is_not_done_before_the_new_operator_has_restarted_it():
    cluster = with_pinned_driver()
    labels = cluster.objects[0]["metadata"]["labels"]
    threading.Timer(1, labels.update, [{upgrade_progress.UPGRADE_STATE: "upgrade-failed"}]).start()
    assert "upgrade failed" in wait(cluster).reason


def test_a_driver_that_the_new_operator_leaves_alone_is_done(monkeypatch):
    monkeypatch.setattr(upgrade_progress, "OPERATOR_ACTS_WITHIN", 0)
    assert wait(with_pinned_driver()).ok
