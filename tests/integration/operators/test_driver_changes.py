"""Changes of the NVIDIA driver on working nodes, from GPU Operator 26.3.3 on."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.api import manifest
from lab.catalog import GPU_OPERATOR
from lab.sandbox import wait_until
from lab.scenarios import STANDINS
from tests.support.operators import NAMESPACE, install, plan_and_run, start_gpu_pod, wait, with_gpu_operator
from tests.support.running import failure_of, run_module, succeeds
from tests.support.story import step

pytestmark = pytest.mark.deep

H100, V100 = "compute-0", "compute-1"
STATE = "nvidia.com/gpu-driver-upgrade-state"
CLASSES = [
    {"name": "h100", "models": ["H100"], "spec": {"gdrcopy": {"enabled": True}}},
    {"name": "v100", "models": ["V100"], "max_branch": 580},
]


@pytest.fixture(scope="module")
def cluster(openshift):
    with_gpu_operator(openshift, {H100: ["H100-80GB-HBM3"], V100: ["V100-PCIE-32GB"]})
    return openshift


@pytest.fixture(scope="module")
def base(cluster):
    examples = install(cluster, GPU_OPERATOR, NAMESPACE)["examples"]
    return {"examples": examples, "operator_version": "26.3.3"}


def drivers(cluster):
    """Of nodes that take pods and are in no upgrade."""
    nodes = [cluster.api.get("Node", name) for name in (H100, V100)]
    assert not any(node["spec"].get("unschedulable") for node in nodes)
    assert {node["metadata"]["labels"].get(STATE, "upgrade-done") for node in nodes} == {"upgrade-done"}
    return [node["metadata"]["labels"]["nvidia.com/cuda.driver-version.full"] for node in nodes]


def refusal(cluster, module, **arguments):
    writes = len(cluster.writes())
    message = failure_of(run_module(module, arguments, cluster=cluster))
    assert len(cluster.writes()) == writes
    return message


@step
def test_a_pod_that_the_operator_will_not_delete_needs_its_nodes_consent(cluster):
    for name in ("nvidia-config", "nvidia-upgrade"):
        start_gpu_pod(cluster, name, H100, volumes=[{"name": "shm", "emptyDir": {}}])
        change = {"driver": {"version": "580.95.05"}, "restart_drivers": True, "force_eviction": [V100]}
        message = refusal(cluster, f"_{name.replace('-', '_')}", **change)
        assert f"default/{name} on {H100} has no controller and has the emptyDir shm" in message
        assert "force_eviction" in message


@step
def test_with_consent_the_change_ends_when_every_node_runs_the_new_driver(cluster):
    change = {"driver": {"version": "580.95.05"}, "restart_drivers": True, "force_eviction": [H100]}
    result = plan_and_run(cluster, "_nvidia_config", change)
    assert (result["restarts"], result["gpu_pods"]) == (
        [H100, V100],
        ["default/nvidia-config", "default/nvidia-upgrade"],
    )
    assert drivers(cluster) == ["580.95.05"] * 2 and not cluster.api.list("Pod", "default")


@step
def test_a_failed_rollout_fails_the_task_and_the_former_version_mends_it(cluster):
    cluster.set_faults("new-driver-unsigned")
    failed = run_module(
        "_nvidia_config", {"driver": {"version": "580.82.07"}, "restart_drivers": True}, cluster=cluster
    )
    assert "Key was rejected by service" in failure_of(failed)
    assert not any(node["ok"] for node in wait(cluster, {H100: 1}).values())
    # The operator pauses, or the failed driver would recover by itself before the former version is asked for.
    cluster.sandbox.stop("standins")
    cluster.set_faults()
    back = {"driver": {"version": "580.95.05"}, "restart_drivers": True}
    with ThreadPoolExecutor() as threads:
        mending = threads.submit(run_module, "_nvidia_config", back, cluster=cluster)
        wait_until(lambda: "580.82.07" not in str(cluster.api.list("ClusterPolicy")[0]["spec"]), "the write")
        cluster.start_standins(*STANDINS)
    succeeds(mending.result())
    assert drivers(cluster) == ["580.95.05"] * 2


@step
def test_the_first_classes_empty_the_nodes_and_keep_the_sites_settings(cluster, base):
    taint = {"key": "site", "effect": "NoSchedule"}
    cluster.api.patch(cluster.api.get("Node", V100), {"spec": {"taints": [taint]}})
    start_gpu_pod(cluster, "training", H100, owner=cluster.api.create(manifest("ConfigMap", "owner", "default")))
    unpinned = dict.fromkeys(("repository", "image", "version"))
    spec = {"daemonsets": {"tolerations": [taint]}, "driver": {"imagePullSecrets": ["mirror"], **unpinned}}
    change = {**base, "spec": spec, "driver_classes": CLASSES}
    assert "all at once" in refusal(cluster, "_nvidia_config", **change)
    assert plan_and_run(cluster, "_nvidia_config", {**change, "restart_drivers": True})["gpu_pods"] == [
        "default/training"
    ]
    assert drivers(cluster) == ["580.126.20"] * 2
    assert {tuple(item["spec"]["imagePullSecrets"]) for item in cluster.api.list("NVIDIADriver")} == {("mirror",)}
    assert not succeeds(run_module("_nvidia_config", change, cluster=cluster))["changed"]


@step
def test_a_class_whose_gdrcopy_has_no_image_is_named_and_mended(cluster, base):
    as_released = {"gdrcopy": dict.fromkeys(("repository", "image", "version"))}
    cluster.api.patch(cluster.api.get("NVIDIADriver", "gpufleet-h100"), {"spec": as_released})
    wait_until(lambda: "ReconcileFailed" in str(cluster.api.get("NVIDIADriver", "gpufleet-h100")), "the error")
    cluster.api.delete(cluster.api.get("DaemonSet", "nvidia-gpu-driver-gpufleet-h100", NAMESPACE))
    wait_until(lambda: cluster.api.get("Node", H100)["status"]["allocatable"]["nvidia.com/gpu"] == "0", "the loss")
    assert "NVIDIADriver gpufleet-h100" in wait(cluster, {H100: 1})[H100]["reason"]
    [finding, *_] = succeeds(run_module("gpu_diagnosis_info", {"nodes": [H100]}, cluster=cluster))["findings"]
    assert finding["id"] == "driver-not-reconciled" and "empty image path" in finding["evidence"]
    mended = succeeds(run_module("_nvidia_config", {**base, "driver_classes": CLASSES}, cluster=cluster))
    assert (mended["written"], mended["restarts"]) == (["NVIDIADriver gpufleet-h100"], [])
    assert wait(cluster, {H100: 1})[H100]["ok"]


@step
def test_classes_follow_the_operator_as_far_as_their_cards_allow(cluster):
    before = cluster.api.get("NVIDIADriver", "gpufleet-h100")["spec"]["gdrcopy"]["version"]
    result = plan_and_run(cluster, "_nvidia_upgrade", {"version": "26.7.0", "driver_classes": CLASSES})
    assert [node["ok"] for node in result["nodes"]] == [True, True]
    assert drivers(cluster) == ["595.91.07", "580.173.02"]
    assert cluster.api.get("NVIDIADriver", "gpufleet-h100")["spec"]["gdrcopy"]["version"] != before
