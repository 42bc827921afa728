"""When a failure of the MIG manager ends the wait for a node's GPUs, and which operands are started again."""

import pytest

from plugins.module_utils.kube.kinds import NODE, POD
from plugins.module_utils.stack.nvidia.allocatable import DEVICE_PLUGIN, mig_failure
from plugins.module_utils.stack.nvidia.mig_manager import MIG_STATE, resume_operands
from tests.unit.operators.fake_cluster import FakeCluster

PLUGIN, DCGM = "nvidia.com/gpu.deploy.device-plugin", "nvidia.com/gpu.deploy.dcgm"
PAUSED, DRIVER = "paused-for-mig-change", "nvidia-driver-daemonset"


def node(state, plugin, gpus=0):
    labels = {MIG_STATE: state, PLUGIN: plugin, DCGM: "false"}
    return NODE.new("a", metadata={"labels": labels}, status={"allocatable": {"nvidia.com/gpu": str(gpus)}})


def pod(app, ready):
    status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
    return POD.new(app, "gpu", metadata={"labels": {"app": app}}, status=status)


@pytest.mark.parametrize(
    ("item", "pods", "ends"),
    [
        pytest.param(node("failed", PAUSED), [], True, id="paused"),
        pytest.param(node("success", PAUSED), [], True, id="paused, and the former layout is still in place"),
        pytest.param(node("failed", "true"), [pod(DEVICE_PLUGIN, True)], True, id="no instances"),
        pytest.param(node("failed", "true", 1), [pod(DEVICE_PLUGIN, True)], True, id="one card of two"),
        pytest.param(node("failed", "true", 2), [pod(DEVICE_PLUGIN, True)], False, id="nothing is lost"),
        pytest.param(node("failed", "true"), [pod(DEVICE_PLUGIN, False)], False, id="the plugin is starting"),
        pytest.param(node("failed", PAUSED), [pod(DRIVER, False)], False, id="the driver is starting"),
        pytest.param(node("pending", PAUSED), [], False, id="at work"),
    ],
)
def test_the_wait_ends_only_if_the_gpus_will_not_come(item, pods, ends):
    assert bool(mig_failure(item, 2, pods)) == ends


@pytest.mark.parametrize(("state", "after"), [("failed", "true"), ("success", "true"), ("pending", PAUSED)])
def test_only_what_an_idle_manager_has_paused_is_started(state, after):
    cluster = FakeCluster(node(state, PAUSED))
    resume_operands(cluster, ["a"])
    assert cluster.get(NODE, "a")["metadata"]["labels"] == {MIG_STATE: state, PLUGIN: after, DCGM: "false"}
